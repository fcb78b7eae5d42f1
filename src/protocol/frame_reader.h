#pragma once

#include <algorithm>
#include <vector>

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

  // From now on, keeps count of the full blocks that frames keep alive: a few bytes can pin a whole one.
  void count_pinned() { counting_ = true; }
  size_t pinned() const;
  // Frees those that frames have let go of.
  void sweep();

 private:
  SharedBytes block_;
  size_t used_ = 0;
  bool counting_ = false;
  std::vector<SharedBytes> full_;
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

  // Hands out the memory for frames that do not arrive at once.
  class Room {
   public:
    virtual ~Room() = default;
    // The capacity that the buffer of a frame of `size` may grow to: from `least` to `size`, best `most`.
    // With 0 the frame waits, unread, until next() is called again.
    virtual size_t grant(size_t size, size_t least, size_t most) = 0;
    // While memory is short, little is read ahead and no frame is a slice of the loop's buffer.
    virtual bool is_short() const = 0;
  };

  explicit FrameReader(Limits limits) : limits_(limits) {}

  // The next frame without its prefix, or an empty one if it has not all arrived.
  Result<SharedBytes> next(io::Stream& stream, ReceiveBuffer& shared, Room* room = nullptr);
  // The first `count` bytes of that frame, or all of a shorter one; empty until they have arrived.
  Result<ByteView> peek(io::Stream& stream, ReceiveBuffer& shared, size_t count);

  // Call before leaving frames unread for a while, so that they do not pin the loop's buffer.
  void detach();
  // Drops what has been read.
  void clear();

  // The memory that it keeps alive, and how many bytes it has read in all.
  size_t held() const { return filled_ == 0 ? 0 : std::max(capacity_, filled_); }
  uint64_t received() const { return received_; }

 private:
  Result<size_t> wanted() const;
  Result<bool> receive_shared(io::Stream& stream, ReceiveBuffer& shared, size_t limit);
  Result<bool> receive_own(io::Stream& stream);
  bool grow(size_t wanted, Room* room);
  void move_to_own_buffer(size_t capacity);

  const Limits limits_;
  SharedBytes buffer_;  // Starts at the next frame's prefix.
  size_t filled_ = 0;
  size_t capacity_ = 0;  // Of its own block; 0 while `buffer_` is part of the loop's.
  uint64_t received_ = 0;
  bool expecting_large_ = false;
};

}  // namespace millrace::protocol
