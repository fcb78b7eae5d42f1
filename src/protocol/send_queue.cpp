#include "protocol/send_queue.h"

#include <algorithm>
#include <array>

namespace millrace::protocol {

// Moving a reply moves its vectors, not their elements, so pieces stay valid as `replies_` grows.
void SendQueue::push(io::Outgoing reply) {
  const ByteView bytes = reply.bytes;
  size_t position = 0;
  const auto add_bytes = [this](ByteView part) {
    if (!part.empty()) pieces_.push_back({part});
  };
  for (io::Outgoing::Splice& splice : reply.splices) {
    if (io::size_of(splice.payload) == 0) continue;
    add_bytes(bytes.subspan(position, splice.position - position));
    position = splice.position;
    if (auto* range = std::get_if<io::FileRange>(&splice.payload)) {
      pieces_.push_back({.range = range});
    } else {
      add_bytes(std::get<SharedBytes>(splice.payload).view());
      held_ += io::size_of(splice.payload);
    }
  }
  add_bytes(bytes.subspan(position));
  held_ += reply.bytes.capacity() + reply.splices.size() * (sizeof(io::Outgoing::Splice) + 2 * sizeof(Piece));
  replies_.push_back(std::move(reply));
}

Result<> SendQueue::flush(io::Stream& stream) {
  while (next_ < pieces_.size()) {
    MILLRACE_TRY_VALUE(count, pieces_[next_].range != nullptr ? send_range(stream) : send_bytes(stream));
    if (count == 0) return {};
    sent_ += count;
  }
  *this = {};
  return {};
}

Result<size_t> SendQueue::send_range(io::Stream& stream) {
  io::FileRange& range = *pieces_[next_].range;
  MILLRACE_TRY_VALUE(count, stream.send_file(range));
  range.position += count;
  range.size -= count;
  if (range.size == 0) ++next_;
  return count;
}

Result<size_t> SendQueue::send_bytes(io::Stream& stream) {
  std::array<ByteView, 64> parts;
  size_t end = next_;
  for (; end < pieces_.size() && end - next_ < parts.size() && pieces_[end].range == nullptr; ++end) {
    parts[end - next_] = pieces_[end].bytes;
  }
  MILLRACE_TRY_VALUE(count, stream.write(std::span(parts).first(end - next_), end < pieces_.size()));
  for (size_t left = count; left > 0;) {
    ByteView& bytes = pieces_[next_].bytes;
    const size_t sent = std::min(left, bytes.size());
    bytes = bytes.subspan(sent);
    left -= sent;
    if (bytes.empty()) ++next_;
  }
  return count;
}

}  // namespace millrace::protocol
