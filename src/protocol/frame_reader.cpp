#include "protocol/frame_reader.h"

#include <algorithm>

namespace millrace::protocol {
namespace {

constexpr size_t kPrefixSize = sizeof(int32_t);
constexpr size_t kSmallestHeader = 4;  // A correlation id.

constexpr size_t kBlockSize = 512 * 1024;
constexpr size_t kSmallestRead = 64 * 1024;

// A frame that does not arrive whole is copied to a buffer of its own. After a large frame the next read
// is short, so that there is little to copy.
constexpr size_t kLargeFrame = 128 * 1024;
constexpr size_t kReadAfterLargeFrame = 4096;

}  // namespace

Result<SharedBytes> ReceiveBuffer::receive(io::Stream& stream, size_t limit) {
  if (block_.unique()) used_ = 0;
  if (block_.size() - used_ < kSmallestRead) {
    block_ = SharedBytes::allocate(kBlockSize);
    used_ = 0;
  }
  const MutableBytes room = block_.span().subspan(used_);
  MILLRACE_TRY_VALUE(count, stream.read(room.first(std::min(limit, room.size()))));
  if (count == 0) return SharedBytes();
  used_ += count;
  return block_.slice(used_ - count, count);
}

Result<SharedBytes> FrameReader::next(io::Stream& stream, ReceiveBuffer& shared) {
  while (true) {
    MILLRACE_TRY_VALUE(size, wanted());
    if (filled_ >= size) {
      SharedBytes frame = buffer_.slice(kPrefixSize, size - kPrefixSize);
      filled_ -= size;
      buffer_ = filled_ == 0 ? SharedBytes() : buffer_.slice(size, filled_);
      expecting_large_ = size >= kLargeFrame;
      return frame;
    }
    MILLRACE_TRY_VALUE(progress, receive(stream, shared, size));
    if (!progress) return SharedBytes();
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
  if (start.starts_with("\x16\x03")) return fail(Errc::malformed, "it began TLS on a plaintext listener");
  if (start == "GET " || start == "POST") return fail(Errc::malformed, "it sent HTTP, not Kafka's protocol");
  return fail(Errc::malformed, "it announced {} bytes, and {} allows {} to {}", size, limits_.name,
              kSmallestHeader, limits_.max_size);
}

Result<bool> FrameReader::receive(io::Stream& stream, ReceiveBuffer& shared, size_t wanted) {
  if (filled_ == 0) {
    MILLRACE_TRY_VALUE(received,
                       shared.receive(stream, expecting_large_ ? kReadAfterLargeFrame : kBlockSize));
    buffer_ = std::move(received);
    filled_ = buffer_.size();
    borrowed_ = true;
    return filled_ > 0;
  }
  if (filled_ == buffer_.size())
    move_to_own_buffer(std::min(wanted, std::max(limits_.trusted_size, 4 * filled_)));
  MILLRACE_TRY_VALUE(count, stream.read(buffer_.span().subspan(filled_)));
  filled_ += count;
  return count > 0;
}

void FrameReader::detach() {
  if (borrowed_ && filled_ > 0) move_to_own_buffer(filled_);
}

void FrameReader::move_to_own_buffer(size_t capacity) {
  SharedBytes own = SharedBytes::allocate(capacity);
  std::copy_n(buffer_.data(), filled_, own.data());
  buffer_ = std::move(own);
  borrowed_ = false;
}

}  // namespace millrace::protocol
