#include "protocol/writer.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace millrace::protocol {

void Writer::write_records(const Records& records, bool compact) {
  const size_t size = size_of(records);
  write_length(size, compact);
  if (size == 0) return;
  if (const auto* view = std::get_if<ByteView>(&records)) {
    write_raw(*view);
  } else if (const auto* shared = std::get_if<SharedBytes>(&records)) {
    out_.splices.push_back({used_, *shared});
  } else {
    out_.splices.push_back({used_, std::get<io::FileRange>(records)});
  }
}

// The size comes first but is known only now: append it, then rotate it into place.
void Writer::end_tagged(size_t start) {
  const size_t end = used_;
  write_varint(static_cast<uint32_t>(end - start));
  uint8_t* bytes = out_.bytes.data();
  std::rotate(bytes + start, bytes + end, bytes + used_);
}

io::Outgoing Writer::finish() && {
  out_.bytes.resize(used_);
  return std::move(out_);
}

Bytes Writer::finish_bytes() && {
  io::Outgoing out = std::move(*this).finish();
  if (out.splices.empty()) return std::move(out.bytes);
  Writer flat;
  size_t copied = 0;
  for (const io::Outgoing::Splice& splice : out.splices) {
    const auto* shared = std::get_if<SharedBytes>(&splice.payload);
    MILLRACE_CHECK(shared != nullptr);
    flat.write_raw(ByteView(out.bytes).subspan(copied, splice.position - copied));
    flat.write_raw(shared->view());
    copied = splice.position;
  }
  flat.write_raw(ByteView(out.bytes).subspan(copied));
  return std::move(flat).finish().bytes;
}

void Writer::grow(size_t size) {
  // Enough for most small messages, and for the fields that follow a large one.
  constexpr size_t kSpareRoom = 128;
  out_.bytes.resize(std::max(used_ + size + kSpareRoom, 2 * used_));
}

std::string_view Writer::clip(std::string_view text) {
  constexpr size_t kMostContinuationBytes = 3;
  size_t size = kMaxStringSize;
  while (size > kMaxStringSize - kMostContinuationBytes && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

}  // namespace millrace::protocol
