#pragma once

#include "base/bytes.h"
#include "base/result.h"
#include "io/network.h"

namespace millrace::protocol {

// Where all connections of a loop receive. Frames are slices of it, so nothing is copied; once they are
// gone it starts again from the front, which is still in the CPU's cache.
class ReceiveBuffer {
 public:
  // Reads up to `limit` bytes, and returns them.
  Result<SharedBytes> receive(io::Stream& stream, size_t limit);

 private:
  SharedBytes block_;
  size_t used_ = 0;
};

// Cuts a connection's bytes into size-prefixed frames. Between frames it holds no memory.
class FrameReader {
 public:
  struct Limits {
    size_t max_size;
    std::string_view name;  // Of that limit, for messages.
    // Past this, a buffer grows with what has arrived and not with what was announced.
    size_t trusted_size = 2 * 1024 * 1024;
  };

  explicit FrameReader(Limits limits) : limits_(limits) {}

  // The next frame without its prefix, or an empty one if it has not all arrived.
  Result<SharedBytes> next(io::Stream& stream, ReceiveBuffer& shared);

  // Call before leaving frames unread for a while, so that they do not pin the loop's buffer.
  void detach();

 private:
  Result<size_t> wanted() const;
  Result<bool> receive(io::Stream& stream, ReceiveBuffer& shared, size_t wanted);
  void move_to_own_buffer(size_t capacity);

  const Limits limits_;
  SharedBytes buffer_;  // Starts at the next frame's prefix.
  size_t filled_ = 0;
  bool borrowed_ = false;
  bool expecting_large_ = false;
};

}  // namespace millrace::protocol
