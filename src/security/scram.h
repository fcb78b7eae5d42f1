#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "config/security.h"

namespace millrace::security {

inline constexpr int32_t kFewestIterations = 4096;
inline constexpr int32_t kMostIterations = 16384;

// What a broker keeps in place of a password (RFC 5802).
struct ScramCredential {
  Bytes salt;
  Bytes stored_key;
  Bytes server_key;
  int32_t iterations = 0;

  bool operator==(const ScramCredential&) const = default;
};

// Slow by design: about two milliseconds at the fewest iterations.
Bytes salt_password(config::Mechanism mechanism, std::string_view password, ByteView salt,
                    int32_t iterations);
ScramCredential make_credential(config::Mechanism mechanism, ByteView salted_password, ByteView salt,
                                int32_t iterations);

}  // namespace millrace::security
