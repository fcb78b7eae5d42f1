#pragma once

#include <memory>
#include <string>

#include "io/real/tls_openssl.h"
#include "io/tls.h"

namespace millrace::io::tls {

// As TlsContext's accept() and connect(). Each keeps its context, whatever is reloaded meanwhile.
Task<Result<TlsSession>> accept(std::shared_ptr<SSL_CTX> context, std::unique_ptr<Stream> stream,
                                Duration timeout);
Task<Result<TlsSession>> connect(std::shared_ptr<SSL_CTX> context, std::unique_ptr<Stream> stream,
                                 std::string host, bool verify_host, Duration timeout);

}  // namespace millrace::io::tls
