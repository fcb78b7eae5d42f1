// Runs the cluster simulator's seeds: one with its log, or many in child processes.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>
#include <thread>

#include <CLI/CLI.hpp>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/cluster.h"
#include "sim/cluster/random_run.h"

namespace millrace::sim {
namespace {

using Clock = std::chrono::steady_clock;

constexpr unsigned kSecondsForOneSeed = 120;

struct Search {
  uint64_t first = 1;
  uint64_t last = UINT64_MAX;
  Clock::time_point deadline = Clock::time_point::max();
  unsigned jobs = std::max(std::thread::hardware_concurrency(), 1U);
};

// In memory that the workers share, so that it survives their crashes.
struct Tally {
  std::atomic<uint64_t> taken, passed, failed, cpu_micros;
  std::array<std::atomic<uint64_t>, kEventNames.size()> counts;
};

template <typename T>
T* share(size_t count) {
  void* memory = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  MILLRACE_CHECK(memory != MAP_FAILED);
  return new (memory) T[count]();
}

void report_failure(Tally& tally, uint64_t seed, std::string_view why) {
  ++tally.failed;
  fmt::print("seed {} failed: {}\n", seed, why);
  std::fflush(stdout);
}

[[noreturn]] void work(const Search& search, Tally& tally, uint64_t& seed) {
  while (Clock::now() < search.deadline) {
    const uint64_t number = tally.taken++;
    if (number > search.last - search.first) break;
    seed = search.first + number;
    alarm(kSecondsForOneSeed);
    const std::clock_t began = std::clock();
    const Outcome outcome = run_seed(seed);
    tally.cpu_micros += static_cast<uint64_t>(std::clock() - began) * 1'000'000 / CLOCKS_PER_SEC;
    for (size_t event = 0; event < kEventNames.size(); ++event)
      tally.counts[event] += outcome.counts.all[event];
    if (outcome.violations.empty()) {
      ++tally.passed;
    } else {
      report_failure(tally, seed, outcome.violations.front());
    }
  }
  _exit(0);
}

int explore(const Search& search) {
  Tally& tally = *share<Tally>(1);
  auto* seeds = share<uint64_t>(search.jobs);
  std::map<pid_t, uint64_t*> workers;
  const auto start_worker = [&](uint64_t* seed) {
    const pid_t pid = fork();
    MILLRACE_CHECK(pid >= 0);
    if (pid == 0) work(search, tally, *seed);
    workers[pid] = seed;
  };
  for (unsigned job = 0; job < search.jobs; ++job) start_worker(seeds + job);
  while (!workers.empty()) {
    int status = 0;
    const auto ended = workers.extract(::wait(&status));
    if (ended.empty() || status == 0) continue;
    report_failure(tally, *ended.mapped(),
                   WIFSIGNALED(status) ? fmt::format("crash: {}", strsignal(WTERMSIG(status))) : "crash");
    start_worker(ended.mapped());
  }
  const uint64_t count = tally.passed + tally.failed;
  for (size_t event = 0; event < kEventNames.size(); ++event) {
    if (event == 0 || event == kFaultKinds) fmt::print("{}\n", event == 0 ? "Faults:" : "Work:");
    fmt::print("{:>10} {}\n", tally.counts[event].load(), kEventNames[event]);
  }
  fmt::print(
      "seeds {}-{}: {} passed, {} failed; {:.1f} ms of CPU a seed\n", search.first, search.first + count - 1,
      tally.passed.load(), tally.failed.load(),
      static_cast<double>(tally.cpu_micros) / 1000 / static_cast<double>(std::max<uint64_t>(count, 1)));
  if (tally.failed > 0) fmt::print("./dev sim --seed N replays one with its log\n");
  return tally.failed == 0 ? 0 : 1;
}

int replay(uint64_t seed) {
  const ShowLog shown;
  const Outcome outcome = run_seed(seed);
  for (const std::string& violation : outcome.violations) fmt::print("{}\n", violation);
  fmt::print("seed {} {}; trace hash {:016x}\n", seed, outcome.violations.empty() ? "passed" : "failed",
             outcome.trace_hash);
  return outcome.violations.empty() ? 0 : 1;
}

int run(int count, char** arguments) {
  CLI::App app("Runs clusters of the real broker under seeded faults.", "./dev sim");
  uint64_t seed = 0;
  std::vector<uint64_t> range;
  double minutes = 0;
  Search search;
  auto* what = app.add_option_group("What to run")->require_option(1);
  const auto* one = what->add_option("--seed", seed, "Replay one seed, with the brokers' log");
  what->add_option("--seeds", range, "Run the seeds from A to B")
      ->delimiter('-')
      ->expected(2)
      ->option_text("A-B");
  what->add_option("--minutes", minutes, "Run seeds from a random one on, for this long")
      ->check(CLI::Range(0.001, 1e6));
  app.add_option("--jobs", search.jobs, "How many processes; one for each CPU by default")
      ->check(CLI::Range(1, 1024));
  CLI11_PARSE(app, count, arguments);

  if (*one) return replay(seed);
  if (range.empty()) {
    search.first = std::random_device()();
    search.deadline = Clock::now() + std::chrono::milliseconds(static_cast<int64_t>(minutes * 60'000));
  } else {
    std::tie(search.first, search.last) = std::minmax(range[0], range[1]);
  }
  return explore(search);
}

}  // namespace
}  // namespace millrace::sim

int main(int count, char** arguments) {
  // Connections come and go by the thousand; their buffers should not be mapped afresh each time.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 512 << 20);
  return millrace::sim::run(count, arguments);
}
