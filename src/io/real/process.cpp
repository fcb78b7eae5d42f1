#include "io/real/process.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/spare.h"
#include "io/files.h"
#include "io/real/descriptor.h"

namespace millrace::io {
namespace {

// Reuse the buffers of megabyte requests: faulting in fresh pages costs more than filling them.
constexpr int kLeastMapped = 4 << 20;
constexpr int kKeptAtArenaEnd = 16 << 20;

// Each thread's arena would otherwise keep the most that it ever needed.
void give_memory_back() {
  // malloc_trim leaves the end of a thread's arena alone, and only a free() can shorten it.
  mallopt(M_TRIM_THRESHOLD, 0);
  release_spares();
  mallopt(M_TRIM_THRESHOLD, kKeptAtArenaEnd);
  malloc_trim(0);
}

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

// The process sends this one to itself. It stays held back, so it never counts as a second stop signal.
sigset_t with_own_signal(sigset_t signals) {
  sigaddset(&signals, SIGRTMIN);
  return signals;
}

// What `file` holds in this process's control group and in each above it. `controller` names a hierarchy of
// cgroup v1; v2's has no name.
std::vector<std::string> read_control_groups(const std::string& controller, const std::string& file) {
  constexpr size_t kSmallFile = 64 * 1024;
  const std::string groups = read_text("/proc/self/cgroup", kSmallFile).value_or("");
  const size_t found = groups.find(":" + controller + ":/");
  if (found == std::string::npos) return {};
  const size_t start = found + controller.size() + 2;
  std::vector<std::string> texts;
  for (std::string group = groups.substr(start, groups.find('\n', start) - start);;
       group = parent_of(group)) {
    texts.push_back(
        read_text(fmt::format("/sys/fs/cgroup/{}{}/{}", controller, group, file), kSmallFile).value_or(""));
    if (group == "/") return texts;
  }
}

// The tightest cgroup v2 quota, in whole CPUs.
size_t within_cpu_quota(size_t cpus) {
  for (const std::string& limit : read_control_groups("", "cpu.max")) {
    char* rest = nullptr;
    const size_t quota = std::strtoull(limit.c_str(), &rest, 10);
    const size_t period = std::strtoull(rest, nullptr, 10);
    if (quota > 0 && period > 0) cpus = std::min(cpus, (quota + period - 1) / period);
  }
  return cpus;
}

size_t within_memory_limits(size_t bytes, const std::vector<std::string>& limits) {
  for (const std::string& text : limits) {
    if (const size_t limit = std::strtoull(text.c_str(), nullptr, 10); limit > 0)
      bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

void prepare_server_process() {
  const sigset_t signals = with_own_signal(stop_signals());
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // sendfile has no MSG_NOSIGNAL.
  std::signal(SIGXFSZ, SIG_IGN);

  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);

  mallopt(M_MMAP_THRESHOLD, kLeastMapped);
  mallopt(M_TRIM_THRESHOLD, kKeptAtArenaEnd);
}

const char* wait_for_stop_signal() {
  const sigset_t signals = stop_signals();
  const sigset_t awaited = with_own_signal(signals);
  constexpr timespec kTrimInterval{.tv_sec = 10};
  int number = 0;
  while ((number = sigtimedwait(&awaited, nullptr, &kTrimInterval)) < 0) give_memory_back();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  if (number == SIGRTMIN) return nullptr;
  return number == SIGTERM ? "SIGTERM" : "SIGINT";
}

void end_wait_for_stop_signal() { kill(getpid(), SIGRTMIN); }

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

size_t usable_cpus() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return within_cpu_quota(static_cast<size_t>(known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN)));
}

size_t usable_memory() {
  const auto machine = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return within_memory_limits(within_memory_limits(machine, read_control_groups("", "memory.max")),
                              read_control_groups("memory", "memory.limit_in_bytes"));
}

size_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

std::vector<std::string> environment() {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

Result<std::string> read_text(const std::string& path, size_t max_size) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return system_error("open", path);
  std::string text;
  std::array<char, 4096> chunk;
  while (const ssize_t count = ::read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0) return system_error("read", path);
    text.append(chunk.data(), static_cast<size_t>(count));
    if (text.size() > max_size)
      return fail(Errc::invalid_config, "{} is larger than {} bytes", path, max_size);
  }
  return text;
}

}  // namespace millrace::io
