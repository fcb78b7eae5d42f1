#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace millrace::records {

// The values are those of a batch's attributes.
enum class Codec : uint8_t { none = 0, gzip = 1, snappy = 2, lz4 = 3, zstd = 4 };

// As `compression.type` spells them. `Codec::none` is "uncompressed".
std::string_view codec_name(Codec codec);

// Nothing for any other name, "producer" included.
std::optional<Codec> codec_named(std::string_view name);

}  // namespace millrace::records
