#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "io/real/tls_openssl.h"
#include "io/tls_settings.h"

// Key stores and trust stores. Every error is Errc::invalid_config, and names the source.
namespace millrace::io::tls {

struct Store {
  std::vector<Certificate> certificates;
  Key key;  // The first, if there is one and it was asked for.
};

// "ssl.keystore.location (broker.p12)".
std::string name_of(const TlsSource& source);

// Blocks. Nothing for an empty source.
Result<std::string> read_contents(const TlsSource& source);

// The contents say whether they are PEM or PKCS#12. Keys are passed over unless `key_password` is given.
Result<Store> parse_store(const TlsSource& source, std::string_view contents,
                          const std::string* key_password);

}  // namespace millrace::io::tls
