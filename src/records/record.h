#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/bytes.h"
#include "base/ids.h"

namespace millrace::records {

// A key or a value. Null is not the same as empty.
using NullableBytes = std::optional<ByteView>;

struct Header {
  std::string_view key;
  NullableBytes value = std::nullopt;
};

// Owns none of its bytes.
struct Record {
  Offset offset;
  int64_t timestamp = -1;
  NullableBytes key;
  NullableBytes value;
  std::span<const Header> headers;
};

}  // namespace millrace::records
