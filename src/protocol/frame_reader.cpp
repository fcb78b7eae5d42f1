#include "protocol/frame_reader.h"

#include <algorithm>

#include "io/wake_ups.h"

namespace millrace::protocol {
namespace {

constexpr size_t kPrefixSize = sizeof(int32_t);
constexpr size_t kSmallestHeader = 4;  // A correlation id.

constexpr size_t kBlockSize = 512 * 1024;
constexpr size_t kSmallestRead = 64 * 1024;

// A frame that does not arrive whole is copied to a buffer of its own. After a large frame the next read
// is short, so that there is little to copy.
constexpr size_t kLargeFrame = 128 * 1024;
constexpr size_t kShortRead = 4096;
constexpr size_t kSmallestBuffer = 1024;

}  // namespace

Result<SharedBytes> ReceiveBuffer::receive(io::Stream& stream, size_t limit) {
  if (block_.unique()) used_ = 0;
  if (block_.size() - used_ < kSmallestRead) {
    sweep();
    if (counting_ && !block_.empty()) full_.push_back(std::move(block_));
    block_ = SharedBytes::allocate(kBlockSize);
    used_ = 0;
  }
  const MutableBytes room = block_.span().subspan(used_);
  MILLRACE_TRY_VALUE(count, stream.read(room.first(std::min(limit, room.size()))));
  if (count == 0) return SharedBytes();
  used_ += count;
  return block_.slice(used_ - count, count);
}

size_t ReceiveBuffer::pinned() const { return full_.size() * kBlockSize; }

void ReceiveBuffer::sweep() {
  std::erase_if(full_, [](const SharedBytes& block) { return block.unique(); });
}

Result<SharedBytes> FrameReader::next(io::Stream& stream, ReceiveBuffer& shared, Room* room) {
  const bool is_short = room != nullptr && room->is_short();
  while (true) {
    MILLRACE_TRY_VALUE(size, wanted());
    if (filled_ >= size) {
      SharedBytes frame = buffer_.slice(kPrefixSize, size - kPrefixSize);
      filled_ -= size;
      buffer_ = filled_ == 0 ? SharedBytes() : buffer_.slice(size, filled_);
      expecting_large_ = size >= kLargeFrame;
      return is_short && capacity_ != size ? SharedBytes::copy_of(frame.view()) : std::move(frame);
    }
    if (filled_ > 0 && filled_ == buffer_.size() && !grow(size, room)) return SharedBytes();
    const size_t limit = expecting_large_ || is_short ? kShortRead : kBlockSize;
    MILLRACE_TRY_VALUE(progress, filled_ == 0 ? receive_shared(stream, shared, limit) : receive_own(stream));
    if (progress) continue;
    io::Piecemeal::expect_of(stream, size - filled_);
    return SharedBytes();
  }
}

Result<ByteView> FrameReader::peek(io::Stream& stream, ReceiveBuffer& shared, size_t count) {
  while (true) {
    MILLRACE_TRY_VALUE(size, wanted());
    const size_t needed = std::min(size, kPrefixSize + count);
    if (filled_ >= needed) return buffer_.view().subspan(kPrefixSize, needed - kPrefixSize);
    if (filled_ > 0 && filled_ == buffer_.size()) move_to_own_buffer(needed);
    MILLRACE_TRY_VALUE(progress,
                       filled_ == 0 ? receive_shared(stream, shared, kShortRead) : receive_own(stream));
    if (!progress) return ByteView();
  }
}

// How many bytes it takes to learn the next frame's size, or to hold it.
Result<size_t> FrameReader::wanted() const {
  if (filled_ < kPrefixSize) return kPrefixSize;
  const auto size = load_big_endian<int32_t>(buffer_.data());
  if (size >= static_cast<int32_t>(kSmallestHeader) && static_cast<size_t>(size) <= limits_.max_size) {
    return kPrefixSize + static_cast<size_t>(size);
  }
  const std::string_view start = as_text(buffer_.view().first(kPrefixSize));
  if (start.starts_with("\x16\x03")) {
    return fail(
        Errc::malformed,
        "it began TLS on a plaintext listener; change its security.protocol, or the port that it uses");
  }
  if (start == "GET " || start == "POST") return fail(Errc::malformed, "it sent HTTP, not Kafka's protocol");
  return fail(Errc::malformed, "it announced {} bytes, and {} allows {} to {}", size, limits_.name,
              kSmallestHeader, limits_.max_size);
}

Result<bool> FrameReader::receive_shared(io::Stream& stream, ReceiveBuffer& shared, size_t limit) {
  MILLRACE_TRY_VALUE(received, shared.receive(stream, limit));
  buffer_ = std::move(received);
  filled_ = buffer_.size();
  capacity_ = 0;
  received_ += filled_;
  return filled_ > 0;
}

Result<bool> FrameReader::receive_own(io::Stream& stream) {
  MILLRACE_TRY_VALUE(count, stream.read(buffer_.span().subspan(filled_)));
  filled_ += count;
  received_ += count;
  return count > 0;
}

bool FrameReader::grow(size_t wanted, Room* room) {
  // Each step is half of the next, so a buffer and its copy never fill more than the new capacity.
  size_t least = wanted;
  while (least / 2 > std::max(filled_ + filled_ / 8, kSmallestBuffer)) least -= least / 2;
  const size_t most = wanted <= limits_.trusted_size ? wanted : std::min(wanted, 2 * least);
  const size_t capacity = room != nullptr ? room->grant(wanted, least, most) : most;
  capacity > 0 ? move_to_own_buffer(capacity) : detach();
  return capacity > 0;
}

void FrameReader::detach() {
  if (capacity_ == 0 && filled_ > 0) move_to_own_buffer(filled_);
}

void FrameReader::clear() {
  buffer_ = {};
  filled_ = 0;
}

void FrameReader::move_to_own_buffer(size_t capacity) {
  SharedBytes own = SharedBytes::allocate(capacity);
  std::copy_n(buffer_.data(), filled_, own.data());
  buffer_ = std::move(own);
  capacity_ = capacity;
}

}  // namespace millrace::protocol
