#include "io/real/posix_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

namespace millrace::io {
namespace {

off_t as_offset(uint64_t value) { return static_cast<off_t>(value); }

// Long ranges are sampled: asking about every page would cost a good part of sending them.
constexpr uint64_t kProbeStride = 256 * 1024;

}  // namespace

Result<size_t> PosixFile::read_at(uint64_t position, MutableBytes into) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        ::pread(descriptor(), into.data() + done, into.size() - done, as_offset(position + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return system_error("read", path_);
    if (count > 0) done += static_cast<size_t>(count);
  }
  return done;
}

size_t PosixFile::read_cached_at(uint64_t position, MutableBytes into) {
  const iovec part{into.data(), into.size()};
  const ssize_t count = ::preadv2(descriptor(), &part, 1, as_offset(position), RWF_NOWAIT);
  // tmpfs and some overlays cannot say; there a plain read beats sending every read to the pool.
  if (count < 0 && errno == EOPNOTSUPP) return read_at(position, into).value_or(0);
  return static_cast<size_t>(std::max<ssize_t>(count, 0));
}

bool PosixFile::is_cached(uint64_t position, uint64_t size) {
  if (size == 0) return true;
  uint8_t byte = 0;
  const uint64_t last = position + size - 1;
  for (uint64_t probe = position; probe < last; probe += kProbeStride) {
    if (read_cached_at(probe, {&byte, 1}) != 1) return false;
  }
  return read_cached_at(last, {&byte, 1}) == 1;
}

Result<> PosixFile::write_at(uint64_t position, std::span<const ByteView> parts) {
  size_t written_of_first = 0;
  while (!parts.empty()) {
    std::array<iovec, IOV_MAX> vector;
    const size_t count = std::min(parts.size(), vector.size());
    for (size_t i = 0; i < count; ++i) {
      const ByteView part = parts[i].subspan(i == 0 ? written_of_first : 0);
      vector[i] = {const_cast<uint8_t*>(part.data()), part.size()};
    }
    const ssize_t written =
        count == 1 ? ::pwrite(descriptor(), vector[0].iov_base, vector[0].iov_len, as_offset(position))
                   : ::pwritev(descriptor(), vector.data(), static_cast<int>(count), as_offset(position));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return system_error("write to", path_);
    position += static_cast<uint64_t>(written);
    written_of_first += static_cast<size_t>(written);
    while (!parts.empty() && written_of_first >= parts.front().size()) {
      written_of_first -= parts.front().size();
      parts = parts.subspan(1);
    }
  }
  return {};
}

Result<uint64_t> PosixFile::size() {
  struct stat status{};
  if (::fstat(descriptor(), &status) != 0) return system_error("measure", path_);
  return static_cast<uint64_t>(status.st_size);
}

Result<> PosixFile::truncate(uint64_t size) {
  if (::ftruncate(descriptor(), as_offset(size)) != 0) return system_error("truncate", path_);
  return {};
}

Result<> PosixFile::sync() {
  if (::fdatasync(descriptor()) != 0) return note_lost_writes(system_error("sync", path_).error());
  if (lost_writes_) return fail(Errc::io_failure, "cannot sync {}: an earlier sync failed", path_);
  return {};
}

// Linux reports the error once, and keeps the pages that it could not write as if they were on the disk.
// With them gone, the next recovery reads what is really there.
Result<> PosixFile::note_lost_writes(Error error) {
  lost_writes_ = true;
  ::posix_fadvise(descriptor(), 0, 0, POSIX_FADV_DONTNEED);
  return fail(std::move(error));
}

void PosixFile::preallocate(uint64_t position, uint64_t size) {
  ::fallocate(descriptor(), FALLOC_FL_KEEP_SIZE, as_offset(position), as_offset(size));
}

// To the next two calls, a size of 0 would mean "to the end of the file".

Result<> PosixFile::write_behind(uint64_t position, uint64_t size, bool wait) {
  if (size == 0) return {};
  const unsigned waits = wait ? SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WAIT_AFTER : 0;
  if (::sync_file_range(descriptor(), as_offset(position), as_offset(size), SYNC_FILE_RANGE_WRITE | waits) !=
          0 &&
      errno != ENOSYS) {
    return note_lost_writes(system_error("write out", path_).error());
  }
  return {};
}

void PosixFile::release_cache(uint64_t position, uint64_t size) {
  if (size > 0) ::posix_fadvise(descriptor(), as_offset(position), as_offset(size), POSIX_FADV_DONTNEED);
}

}  // namespace millrace::io
