#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::security {

enum class QuotaKind : int8_t { produce_bytes, fetch_bytes, request_time };
// By QuotaKind.
inline constexpr std::array<std::string_view, 3> kQuotaKeys{"producer_byte_rate", "consumer_byte_rate",
                                                            "request_percentage"};

// How a quota speaks of the user, or of the client id.
enum class Naming : int8_t { absent, by_default, named };

// Whom a quota is for. A name is empty unless it is `named`; a user's has no "User:".
struct QuotaEntity {
  Naming user_naming{};
  std::string user;
  Naming client_naming{};
  std::string client_id;

  auto operator<=>(const QuotaEntity&) const = default;
};

struct Quota {
  QuotaEntity entity;
  std::array<std::optional<double>, kQuotaKeys.size()> limits;  // By QuotaKind; each is above zero.

  bool operator==(const Quota&) const = default;
};

}  // namespace millrace::security
