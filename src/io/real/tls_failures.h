#pragma once

#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/result.h"
#include "io/real/tls_openssl.h"

// Why TLS failed, in plain words. "It" is the peer.
namespace millrace::io::tls {

// What was wrong with the peer's certificate. It is the app data of its connection's SSL.
struct Verdict {
  std::string host;  // That a client expects.
  std::string fault;
};

// OpenSSL's verify callback. It changes no decision, and fills in the verdict.
int note_verdict(int passed, X509_STORE_CTX* chain);

// After a call on `ssl` has failed. Empties the thread's queue of errors.
Error explain_failure(const SSL* ssl);

// An error, unless a client's first bytes may be those of TLS.
Result<> check_greeting(ByteView first);

}  // namespace millrace::io::tls
