#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "config/security.h"
#include "io/random.h"

// What both sides of SCRAM (RFC 5802) are made of.
namespace millrace::security::scram {

Bytes hash(config::Mechanism mechanism, ByteView data);
Bytes hmac(config::Mechanism mechanism, ByteView key, std::string_view text);
Bytes exclusive_or(Bytes left, ByteView right);
// Takes as long wherever they differ.
bool same_secret(ByteView left, ByteView right);

std::string to_base64(ByteView bytes);
std::optional<Bytes> from_base64(std::string_view text);

std::string make_nonce(io::Random& random);
std::string escape_name(std::string_view name);
std::optional<std::string> unescape_name(std::string_view text);

// Removes the first of the comma-separated fields and returns its value, if it is `name=value`.
std::optional<std::string_view> take_field(std::string_view& fields, char name);

}  // namespace millrace::security::scram
