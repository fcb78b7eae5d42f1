#include "io/real/standard_streams.h"

#include <cerrno>
#include <climits>
#include <csignal>

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/real/descriptor.h"
#include "io/real/terminal.h"

namespace millrace::io {
namespace {

int events_on(int descriptor, short awaited, Millis patience) {
  pollfd watched{.fd = descriptor, .events = awaited};
  return ::poll(&watched, 1, static_cast<int>(patience.count())) > 0 ? watched.revents : 0;
}

bool is_passing(int error) { return error == EINTR || error == EAGAIN; }

}  // namespace

Result<> require_open(std::FILE* stream, std::string_view name) {
  if (::fcntl(fileno(stream), F_GETFD) < 0) return system_error("use", name);
  return {};
}

Result<std::optional<size_t>> read_input(std::span<char> into, Millis patience) {
  if (events_on(STDIN_FILENO, POLLIN, patience) == 0) return std::nullopt;
  const ssize_t count = ::read(STDIN_FILENO, into.data(), into.size());
  if (count >= 0) return static_cast<size_t>(count);
  if (is_passing(errno)) return std::nullopt;
  return system_error("read", "standard input");
}

void survive_closed_output() { std::signal(SIGPIPE, SIG_IGN); }

Result<size_t> write_output(std::string_view bytes, Millis patience) {
  if (events_on(STDOUT_FILENO, POLLOUT, patience) == 0) return 0;
  // A long write can block until a signal cuts it short. Once that has come, write only what is sure to fit.
  if (stop_requested()) bytes = bytes.substr(0, PIPE_BUF);
  const ssize_t count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
  if (count >= 0) return static_cast<size_t>(count);
  if (is_passing(errno)) return 0;
  if (errno == EPIPE) return fail(Errc::connection_closed, "standard output is closed");
  return fail(Errc::io_failure, "{}", system_error("write", "standard output").error().message);
}

bool output_is_closed() { return (events_on(STDOUT_FILENO, 0, Millis(0)) & (POLLERR | POLLHUP)) != 0; }

bool output_is_file() {
  struct stat status{};
  return ::fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace millrace::io
