#include "io/real/descriptor.h"

#include <cerrno>
#include <system_error>

#include <unistd.h>

namespace millrace::io {
namespace {

Errc cause_of(int number) {
  switch (number) {
    case ENOENT:
      return Errc::not_found;
    case EEXIST:
    case ENOTEMPTY:
      return Errc::already_exists;
    case EADDRINUSE:
    case EWOULDBLOCK:
      return Errc::in_use;
    case ENOSPC:
    case EDQUOT:
      return Errc::no_space;
    case EMFILE:
    case ENFILE:
      return Errc::no_descriptors;
    case ECONNREFUSED:
      return Errc::connection_refused;
    case EPIPE:
    case ECONNRESET:
    case ETIMEDOUT:
      return Errc::connection_closed;
    default:
      return Errc::io_failure;
  }
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::unexpected<Error> system_error(std::string_view action, std::string_view subject) {
  const int number = errno;
  return fail(cause_of(number), "cannot {} {}: {}", action, subject, std::generic_category().message(number));
}

}  // namespace millrace::io
