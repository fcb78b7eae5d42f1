#pragma once

#include <vector>

#include "io/network.h"
#include "io/payload.h"

namespace millrace::protocol {

// Replies on their way out. Neighbouring bytes go in one call, and file ranges by reference.
class SendQueue {
 public:
  void push(io::Outgoing reply);
  bool empty() const { return replies_.empty(); }
  // The memory that it keeps alive, and how many bytes have gone since it was last empty.
  size_t held() const { return held_; }
  size_t sent() const { return sent_; }

  // Sends what the stream will take. Once all is sent the queue holds no memory.
  Result<> flush(io::Stream& stream);

 private:
  struct Piece {
    ByteView bytes;                  // Of a reply in `replies_`; or
    io::FileRange* range = nullptr;  // what is left to send of its file range.
  };

  Result<size_t> send_range(io::Stream& stream);
  Result<size_t> send_bytes(io::Stream& stream);

  std::vector<io::Outgoing> replies_;
  std::vector<Piece> pieces_;
  size_t next_ = 0;
  size_t held_ = 0;
  size_t sent_ = 0;
};

}  // namespace millrace::protocol
