#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "config/security.h"
#include "io/network.h"

// Why a listener will not have a client, where another try would end the same way.
namespace millrace::client {

// What is wrong at the client's end.
enum class Fault {
  tls_missing,
  tls_unwanted,
  handshake,
  login_missing,
  login_unwanted,
  mechanism,
  credentials
};

// Errc::tls_failure or Errc::authentication_failed, from which fault_of() gives `fault` back.
std::unexpected<Error> reject(Fault fault, std::string cause);
std::optional<Fault> fault_of(const Error& error);

// What to change in the settings of a client that uses `protocol`.
std::string remedy(Fault fault, config::SecurityProtocol protocol);

// A listener that hangs up on a client may want the other of TLS and plaintext, or may only be stopping or
// full. This asks it for its API versions in the clear, and gives the mismatch if that shows one, or else
// `loss`.
io::Task<Error> look_for_mismatch(io::Network& plain, io::Address address, bool used_tls, Error loss,
                                  io::Duration timeout);

}  // namespace millrace::client
