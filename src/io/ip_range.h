#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace millrace::io {

// One IP address, or a block of them in CIDR notation. An IPv4-mapped IPv6 address counts as IPv4.
class IpRange {
 public:
  // Nothing for a host name, or any other text. A zone, as in "fe80::1%eth0", is ignored.
  static std::optional<IpRange> parse(std::string_view text);

  // Never for one of the other family.
  bool contains(const IpRange& other) const;

 private:
  bool is_ipv4() const;

  std::array<uint8_t, 16> bytes_{};  // IPv4 in its mapped form.
  int bits_ = 128;
};

}  // namespace millrace::io
