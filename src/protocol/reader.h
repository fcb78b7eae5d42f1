#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "protocol/errors.h"
#include "protocol/types.h"

namespace millrace::protocol {

// Reads the protocol's primitives from untrusted bytes, which it does not own. The first failure
// sticks: later reads give zeros and empty values, so a caller checks once, at the end.
// `compact` selects the varint lengths of flexible versions.
class Reader {
 public:
  static constexpr size_t kDefaultElementBudget = 1'000'000;
  // What serving a request is taken to cost in memory: for each array element, its decoded form, the
  // handler's note of it and its part of the reply; for each byte of a string, as many copies.
  static constexpr size_t kElementWeight = 512;
  static constexpr size_t kCopiedByteWeight = 4;

  // All arrays together may hold at most `element_budget` elements.
  explicit Reader(ByteView bytes, size_t element_budget = kDefaultElementBudget)
      : begin_(bytes.data()), next_(begin_), end_(begin_ + bytes.size()), budget_(element_budget) {}

  // The weight of what has been read. Reading fails rather than pass the limit.
  size_t weight() const { return weight_; }
  void limit_weight(size_t limit) { max_weight_ = limit; }

  bool ok() const { return problem_ == nullptr; }
  size_t remaining() const { return static_cast<size_t>(end_ - next_); }
  ByteView rest() const { return {next_, remaining()}; }

  // The first failure, if any. `subject` names what was being read.
  Result<> status(std::string_view subject = "the message") const;

  template <std::integral T>
  T read() {
    const ByteView bytes = take(sizeof(T));
    if (bytes.empty()) return T{};
    if constexpr (std::same_as<T, bool>) {
      return bytes[0] != 0;
    } else {
      return load_big_endian<T>(bytes.data());
    }
  }

  template <std::integral T>
  void read(T& value) {
    value = read<T>();
  }

  void read(ErrorCode& code) { code = static_cast<ErrorCode>(read<int16_t>()); }

  void read(Uuid& id) {
    const ByteView bytes = take(id.bytes.size());
    if (!bytes.empty()) std::memcpy(id.bytes.data(), bytes.data(), id.bytes.size());
  }

  uint32_t read_varint() { return next_ != end_ && *next_ < 0x80 ? *next_++ : read_long_varint(); }

  void read_string(std::string& text, bool compact) {
    text = as_text(take_string(length<int16_t>(compact, false)));
  }
  void read_string(std::optional<std::string>& text, bool compact, bool nullable);
  void read_bytes(Bytes& bytes, bool compact);
  void read_bytes(std::optional<Bytes>& bytes, bool compact, bool nullable);

  void read_records(Records& records, bool compact) {
    const size_t size = length<int32_t>(compact, true);
    records = size == kNull ? ByteView() : take(size);
  }

  // Reads a count and returns that many default elements for the caller to fill. Each element takes
  // at least `least_size` bytes.
  template <typename T>
  std::span<T> read_array(std::vector<T>& array, size_t least_size, bool compact) {
    array = std::vector<T>(admit(length<int32_t>(compact, false), least_size));
    return array;
  }

  template <typename T>
  std::span<T> read_array(std::optional<std::vector<T>>& array, size_t least_size, bool compact,
                          bool nullable) {
    const size_t count = length<int32_t>(compact, nullable);
    array.reset();
    if (count == kNull) return {};
    return array.emplace(admit(count, least_size));
  }

  // Calls `read_field(tag)` with the reader confined to each tagged field. What it leaves is skipped.
  void read_tagged(auto&& read_field) {
    for (uint32_t count = read_varint(); count > 0 && ok(); --count) {
      const uint32_t tag = read_varint();
      const ByteView field = take(read_varint());
      if (!ok()) return;
      const uint8_t* outer_end = end_;
      end_ = next_;
      next_ = field.data();
      read_field(tag);
      next_ = end_;
      if (ok()) end_ = outer_end;
    }
  }

  void skip_tagged() {
    read_tagged([](uint32_t) {});
  }

  // Fails the reader unless `version` is in the range.
  bool expect_version(int16_t version, int16_t first, int16_t last) {
    if (version < first || version > last) refuse("its version is not supported", Errc::unsupported);
    return ok();
  }

 private:
  static constexpr size_t kNull = SIZE_MAX;

  ByteView take(size_t size) {
    if (size > remaining()) [[unlikely]] {
      refuse("it ends too early");
      return {};
    }
    next_ += size;
    return {next_ - size, size};
  }

  ByteView take_string(size_t size) {
    if (size > kMaxStringSize) refuse("a string is longer than 32767 bytes");
    return take_to_copy(size);
  }

  ByteView take_to_copy(size_t size) {
    const ByteView bytes = take(size);
    return weigh(bytes.size() * kCopiedByteWeight) ? bytes : ByteView();
  }

  bool weigh(size_t weight) {
    weight_ += weight;
    if (weight_ <= max_weight_) [[likely]]
      return true;
    refuse("serving it would take more memory than queued.max.request.bytes leaves for one request");
    return false;
  }

  // A length, or kNull where `nullable` allows it.
  template <typename Fixed>
  size_t length(bool compact, bool nullable) {
    const int64_t value = compact ? int64_t{read_varint()} - 1 : read<Fixed>();
    if (value >= 0) return static_cast<size_t>(value);
    if (nullable) return kNull;
    refuse("a field is null that cannot be");
    return 0;
  }

  // `count` if the bytes and the budget can cover it; otherwise fails and gives zero.
  size_t admit(size_t count, size_t least_size) {
    if (count * least_size > remaining()) {
      refuse("an array is longer than the bytes that remain");
    } else if (count > budget_) {
      refuse("it has too many array elements");
    } else if (weigh(count * kElementWeight)) {
      budget_ -= count;
      return count;
    }
    return 0;
  }

  uint32_t read_long_varint();
  [[gnu::cold]] void refuse(const char* problem, Errc cause = Errc::malformed);

  const uint8_t* begin_;
  const uint8_t* next_;
  const uint8_t* end_;
  size_t budget_;
  size_t weight_ = 0;
  size_t max_weight_ = SIZE_MAX;
  const char* problem_ = nullptr;
  Errc cause_ = Errc::malformed;
};

}  // namespace millrace::protocol
