#pragma once

#include <string>
#include <vector>

namespace millrace::io {

// Certificates or a key, as PEM or PKCS#12: in a file, or as PEM in the setting itself. Neither means none.
struct TlsSource {
  std::string path;
  std::string pem;
  std::string password;
  std::string setting;  // The one that named it, for messages.

  bool empty() const { return path.empty() && pem.empty(); }
  bool operator==(const TlsSource&) const = default;
};

enum class ClientAuth { none, requested, required };

struct TlsSettings {
  TlsSource chain;  // One's own certificate and its issuers. It holds the key too, unless `key` does.
  TlsSource key;
  std::string key_password;  // If empty, that of the key's source is tried.
  TlsSource trusted;         // If empty, the system's authorities.
  bool tls_1_2 = true;
  bool tls_1_3 = true;
  std::vector<std::string> cipher_suites;  // By their IANA names; if empty, the default ones.

  ClientAuth client_auth = ClientAuth::none;  // As a server.
  bool verify_host = true;                    // As a client.
  // As a client. No setting turns it off: it is for a call to a port that this very process holds.
  bool verify_server = true;

  bool operator==(const TlsSettings&) const = default;
};

}  // namespace millrace::io
