#include "security/scram.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/check.h"
#include "security/scram_text.h"

namespace millrace::security {
namespace {

const EVP_MD* digest_of(config::Mechanism mechanism) {
  return mechanism == config::Mechanism::scram_sha_512 ? EVP_sha512() : EVP_sha256();
}

Bytes room_for_digest(config::Mechanism mechanism) {
  return Bytes(static_cast<size_t>(EVP_MD_get_size(digest_of(mechanism))));
}

// To OpenSSL a null pointer means "as before", and not "empty".
const uint8_t* never_null(ByteView bytes) { return bytes.empty() ? as_bytes("").data() : bytes.data(); }

}  // namespace

Bytes scram::hash(config::Mechanism mechanism, ByteView data) {
  Bytes out = room_for_digest(mechanism);
  MILLRACE_CHECK(EVP_Digest(data.data(), data.size(), out.data(), nullptr, digest_of(mechanism), nullptr) ==
                 1);
  return out;
}

Bytes scram::hmac(config::Mechanism mechanism, ByteView key, std::string_view text) {
  Bytes out = room_for_digest(mechanism);
  MILLRACE_CHECK(HMAC(digest_of(mechanism), never_null(key), static_cast<int>(key.size()),
                      as_bytes(text).data(), text.size(), out.data(), nullptr) != nullptr);
  return out;
}

// Kafka and its clients take a password's bytes as they are, without RFC 5802's normalisation.
Bytes salt_password(config::Mechanism mechanism, std::string_view password, ByteView salt,
                    int32_t iterations) {
  Bytes out = room_for_digest(mechanism);
  MILLRACE_CHECK(PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), never_null(salt),
                                   static_cast<int>(salt.size()), iterations, digest_of(mechanism),
                                   static_cast<int>(out.size()), out.data()) == 1);
  return out;
}

ScramCredential make_credential(config::Mechanism mechanism, ByteView salted_password, ByteView salt,
                                int32_t iterations) {
  return {.salt = to_bytes(salt),
          .stored_key = scram::hash(mechanism, scram::hmac(mechanism, salted_password, "Client Key")),
          .server_key = scram::hmac(mechanism, salted_password, "Server Key"),
          .iterations = iterations};
}

}  // namespace millrace::security
