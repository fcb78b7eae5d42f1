#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/network.h"
#include "io/tls_settings.h"

namespace millrace::io {

struct TlsSession {
  std::unique_ptr<Stream> stream;           // Not watched. It may hold bytes already, so read before waiting.
  std::optional<std::string> peer_subject;  // Of the peer's verified certificate, in RFC 2253's form.
};

// One side's certificates and choices. Any thread.
class TlsContext {
 public:
  enum class Role { server, client };

  // Blocks on files. Errc::invalid_config names the setting, the cause and the remedy.
  static Result<std::shared_ptr<TlsContext>> load(const TlsSettings& settings, Role role);
  virtual ~TlsContext() = default;

  // Handshakes, on a loop, with a stream that is not watched. Errc::tls_failure names the cause, and
  // Errc::connection_closed is a peer that left without a word.
  virtual Task<Result<TlsSession>> accept(std::unique_ptr<Stream> stream, Duration timeout) = 0;
  virtual Task<Result<TlsSession>> connect(std::unique_ptr<Stream> stream, std::string host,
                                           Duration timeout) = 0;

  // Blocks on files. True if they had changed, and later handshakes use the new ones. After an error the old
  // ones stay in use.
  virtual Result<bool> reload() = 0;
  // The subject of its own certificate, if it has one.
  virtual std::optional<std::string> own_subject() const = 0;
};

}  // namespace millrace::io
