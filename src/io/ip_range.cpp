#include "io/ip_range.h"

#include <algorithm>
#include <charconv>
#include <string>

#include <arpa/inet.h>

namespace millrace::io {
namespace {

constexpr std::array<uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr int kMappedBits = 96;

}  // namespace

std::optional<IpRange> IpRange::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string host(text.substr(0, std::min(slash, text.find('%'))));
  if (host.contains('\0')) return std::nullopt;
  IpRange range;
  int skipped = 0;
  if (inet_pton(AF_INET, host.c_str(), &range.bytes_[kMappedPrefix.size()]) == 1) {
    std::ranges::copy(kMappedPrefix, range.bytes_.begin());
    skipped = kMappedBits;
  } else if (inet_pton(AF_INET6, host.c_str(), range.bytes_.data()) != 1) {
    return std::nullopt;
  }
  if (slash == std::string_view::npos) return range;

  const std::string_view digits = text.substr(slash + 1);
  uint8_t length = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), length);
  if (error != std::errc() || end != digits.end() || skipped + length > range.bits_) return std::nullopt;
  range.bits_ = skipped + length;
  return range;
}

bool IpRange::is_ipv4() const {
  return bits_ >= kMappedBits && std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), bytes_.begin());
}

bool IpRange::contains(const IpRange& other) const {
  if (is_ipv4() != other.is_ipv4() || other.bits_ < bits_) return false;
  const auto whole = static_cast<size_t>(bits_ / 8);
  if (!std::equal(bytes_.begin(), bytes_.begin() + whole, other.bytes_.begin())) return false;
  return bits_ % 8 == 0 || (bytes_[whole] ^ other.bytes_[whole]) >> (8 - bits_ % 8) == 0;
}

}  // namespace millrace::io
