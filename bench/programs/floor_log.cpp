#include "floor_log.h"

#include <algorithm>
#include <climits>

#include <fcntl.h>
#include <sys/sendfile.h>

#include "support.h"

namespace millrace::bench {
namespace {

constexpr off_t kMinPreallocation = 1 << 20;
constexpr off_t kMaxPreallocation = 64 << 20;
constexpr off_t kWriteBehindStep = 8 << 20;

off_t whole_steps(off_t position) { return position / kWriteBehindStep * kWriteBehindStep; }

}  // namespace

FloorLog::FloorLog(const std::string& path, off_t cached_bytes)
    : fd_(checked(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, 0644), path)), cached_bytes_(cached_bytes) {}

void FloorLog::flush() {
  if (staged_.empty()) return;
  for (std::span<iovec> rest = staged_; !rest.empty();) {
    const auto pieces = rest.first(std::min<std::size_t>(rest.size(), IOV_MAX));
    off_t bytes = 0;
    for (const iovec& piece : pieces) bytes += static_cast<off_t>(piece.iov_len);
    preallocate(end_ + bytes);
    if (checked(pwritev(fd_, pieces.data(), static_cast<int>(pieces.size()), end_), "pwritev") != bytes) {
      fail("a write came up short: is the disk full?");
    }
    end_ += bytes;
    rest = rest.subspan(pieces.size());
  }
  staged_.clear();
  write_behind();
}

void FloorLog::send(int socket, off_t position, std::size_t bytes) const {
  while (bytes > 0) {
    const auto sent = checked(sendfile(socket, fd_, &position, bytes), "sendfile");
    if (sent == 0) fail("a read went past the end of the log");
    bytes -= static_cast<std::size_t>(sent);
  }
}

void FloorLog::preallocate(off_t needed) {
  while (allocated_ < needed) {
    const off_t step = std::clamp(allocated_, kMinPreallocation, kMaxPreallocation);
    checked(fallocate(fd_, FALLOC_FL_KEEP_SIZE, allocated_, step), "fallocate");
    allocated_ += step;
  }
}

void FloorLog::write_behind() {
  const off_t full = whole_steps(end_);
  if (full == written_out_) return;
  checked(sync_file_range(fd_, written_out_, full - written_out_, SYNC_FILE_RANGE_WRITE), "sync_file_range");
  written_out_ = full;

  const off_t old = whole_steps(end_ - cached_bytes_);
  if (old <= released_) return;
  // The kernel keeps pages that are still on their way to the disk.
  checked(sync_file_range(fd_, released_, old - released_, SYNC_FILE_RANGE_WAIT_BEFORE), "sync_file_range");
  const int error = posix_fadvise(fd_, released_, old - released_, POSIX_FADV_DONTNEED);
  if (error != 0) fail("posix_fadvise: {}", std::strerror(error));
  released_ = old;
}

}  // namespace millrace::bench
