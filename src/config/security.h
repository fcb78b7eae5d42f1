#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/tls_settings.h"

namespace millrace::config {

// Numbered as in the protocol.
enum class SecurityProtocol : int16_t { plaintext, ssl, sasl_plaintext, sasl_ssl };

// SCRAM's are numbered as in the protocol.
enum class Mechanism : int8_t { plain, scram_sha_256, scram_sha_512 };

constexpr std::string_view name(Mechanism mechanism) {
  if (mechanism == Mechanism::plain) return "PLAIN";
  return mechanism == Mechanism::scram_sha_256 ? "SCRAM-SHA-256" : "SCRAM-SHA-512";
}

// What a client, or a broker that calls another, logs in with.
struct Login {
  Mechanism mechanism{};
  std::string user;
  std::string password;

  bool operator==(const Login&) const = default;
};

struct SaslSettings {
  std::vector<Mechanism> mechanisms;               // Never empty.
  std::map<std::string, std::string> plain_users;  // Their passwords, by name.
  int64_t max_reauth_ms = 0;                       // 0: a login lasts as long as its connection.

  bool operator==(const SaslSettings&) const = default;
};

// How one listener protects its connections.
struct ListenerSecurity {
  std::optional<io::TlsSettings> tls;
  std::string principal_mapping_rules = "DEFAULT";
  std::optional<SaslSettings> sasl;

  SecurityProtocol protocol() const { return SecurityProtocol((tls ? 1 : 0) + (sasl ? 2 : 0)); }
  // Whether every connection must prove who it is.
  bool authenticates() const { return sasl || (tls && tls->client_auth == io::ClientAuth::required); }
  bool operator==(const ListenerSecurity&) const = default;
};

}  // namespace millrace::config
