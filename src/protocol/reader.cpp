#include "protocol/reader.h"

namespace millrace::protocol {

Result<> Reader::status(std::string_view subject) const {
  if (ok()) return {};
  return fail(cause_, "cannot read {}: {} (at byte {})", subject, problem_, next_ - begin_);
}

void Reader::read_string(std::optional<std::string>& text, bool compact, bool nullable) {
  const size_t size = length<int16_t>(compact, nullable);
  text.reset();
  if (size != kNull) text.emplace(as_text(take_string(size)));
}

void Reader::read_bytes(Bytes& bytes, bool compact) {
  bytes = to_bytes(take_to_copy(length<int32_t>(compact, false)));
}

void Reader::read_bytes(std::optional<Bytes>& bytes, bool compact, bool nullable) {
  const size_t size = length<int32_t>(compact, nullable);
  bytes.reset();
  if (size != kNull) bytes = to_bytes(take_to_copy(size));
}

uint32_t Reader::read_long_varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 35; shift += 7) {
    const auto byte = read<uint8_t>();
    value |= uint64_t{byte & 0x7fU} << shift;
    if (value > UINT32_MAX) break;
    if (byte < 0x80) return ok() ? static_cast<uint32_t>(value) : 0;
  }
  refuse("a varint does not fit in 32 bits");
  return 0;
}

void Reader::refuse(const char* problem, Errc cause) {
  if (!ok()) return;
  problem_ = problem;
  cause_ = cause;
  end_ = next_;
}

}  // namespace millrace::protocol
