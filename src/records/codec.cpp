#include "records/codec.h"

#include <array>

namespace millrace::records {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"uncompressed", "gzip", "snappy", "lz4", "zstd"};

}  // namespace

std::string_view codec_name(Codec codec) {
  const auto index = static_cast<size_t>(codec);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::optional<Codec> codec_named(std::string_view name) {
  for (size_t index = 0; index < kNames.size(); ++index) {
    if (kNames[index] == name) return static_cast<Codec>(index);
  }
  return std::nullopt;
}

}  // namespace millrace::records
