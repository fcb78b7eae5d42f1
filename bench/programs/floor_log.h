#pragma once

#include <span>
#include <string>
#include <vector>

#include <sys/types.h>
#include <sys/uio.h>

namespace millrace::bench {

// One partition of the floor: a file, preallocated ahead of its end and written out behind it.
// It stays open until the process ends.
class FloorLog {
 public:
  // Pages further than `cached_bytes` from the end are released.
  FloorLog(const std::string& path, off_t cached_bytes);

  // The bytes must stay where they are until the next flush, which writes all that is staged in one call.
  void stage(std::span<char> batch) { staged_.push_back({batch.data(), batch.size()}); }
  void flush();
  void send(int socket, off_t position, std::size_t bytes) const;

 private:
  void preallocate(off_t needed);
  void write_behind();

  int fd_;
  off_t cached_bytes_;
  std::vector<iovec> staged_;
  off_t end_ = 0;
  off_t allocated_ = 0;
  off_t written_out_ = 0;
  off_t released_ = 0;
};

}  // namespace millrace::bench
