#include "io/real/tls_failures.h"

#include "base/log.h"
#include "io/real/tls_names.h"

namespace millrace::io::tls {
namespace {

std::string fault_of(X509_STORE_CTX* chain, const std::string& host) {
  const X509* own = X509_STORE_CTX_get0_cert(chain);
  const X509* current = X509_STORE_CTX_get_current_cert(chain);
  if (current == nullptr) current = own;
  const std::string whose = fmt::format("its certificate ({})", subject_of(own));
  const std::string which =
      current == own ? whose : fmt::format("the authority ({}) behind {}", subject_of(current), whose);
  switch (const int error = X509_STORE_CTX_get_error(chain)) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return fmt::format("{} expired on {}", which, date_of(X509_get0_notAfter(current)));
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return fmt::format("{} is not valid until {}: check both clocks", which,
                         date_of(X509_get0_notBefore(current)));
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
      return fmt::format("{} is not trusted: it is self-signed, and not in the trust store", whose);
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
      return fmt::format("{} is not trusted: its authority ({}) is not in the trust store", whose,
                         issuer_of(current));
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
      return fmt::format("{} is not trusted: the trust store's authority of that name ({}) did not sign it",
                         which, issuer_of(current));
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH: {
      const std::string hosts = hosts_of(own);
      return fmt::format("{} is not for the host {}: {}", whose, log::printable(host),
                         hosts.empty() ? "it has no subject alternative names" : "it names " + hosts);
    }
    case X509_V_ERR_INVALID_PURPOSE:
      return fmt::format("{} may not be used by a {}: see its extended key usage", which,
                         host.empty() ? "client" : "server");
    default:
      return fmt::format("{} is refused: {}", which, X509_verify_cert_error_string(error));
  }
}

std::string refusal_of_own(const SSL* ssl, std::string_view why) {
  const X509* own = SSL_get_certificate(ssl);
  if (own == nullptr) return "it requires a client certificate, and none is set (ssl.keystore.location)";
  if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0) {
    return fmt::format("it refused our certificate ({}), which expired on {}", subject_of(own),
                       date_of(X509_get0_notAfter(own)));
  }
  return fmt::format("it refused our certificate ({}): {}", subject_of(own), why);
}

std::string meaning_of_alert(const SSL* ssl, int alert) {
  const bool server = SSL_is_server(ssl) == 1;
  switch (alert) {
    case SSL_AD_UNKNOWN_CA:
      return refusal_of_own(ssl, "it does not trust the authority");
    case SSL_AD_CERTIFICATE_EXPIRED:
      return refusal_of_own(ssl, "by its clock, it or its authority has expired");
    case SSL_AD_CERTIFICATE_REVOKED:
      return refusal_of_own(ssl, "it holds it to be revoked");
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_UNKNOWN:
      return refusal_of_own(
          ssl, server ? "it does not trust the authority, or expected another host"
                      : "it does not trust the authority, or the certificate is not for clients");
    case SSL_AD_PROTOCOL_VERSION:
      return "it speaks none of the TLS versions in ssl.enabled.protocols";
    case SSL_AD_HANDSHAKE_FAILURE:
    case SSL_AD_INSUFFICIENT_SECURITY:
      // A server that has sent its certificate has found a cipher suite.
      if (!server && SSL_get0_peer_certificate(ssl) != nullptr)
        return refusal_of_own(ssl, "it does not trust the authority");
      return server ? "it gave up the handshake, and may not trust our certificate"
                    : "it shares no cipher suite or TLS version with us";
    default:
      return "it ended TLS";
  }
}

std::string meaning_of_reason(const SSL* ssl, int reason) {
  switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "it gave no certificate, and ssl.client.auth is required: it has none, or none from an "
             "authority "
             "in the trust store";
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_VERSION_TOO_LOW:
      return "it speaks none of the TLS versions in ssl.enabled.protocols";
    case SSL_R_NO_SHARED_CIPHER:
      return "it shares no cipher suite with us (ssl.cipher.suites)";
    case SSL_R_WRONG_VERSION_NUMBER:
      if (SSL_is_server(ssl) == 1 || SSL_is_init_finished(ssl) == 1) return "it sent bytes that are not TLS";
      return "its answer is not TLS: check the port and security.protocol";
    case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC:
      return "a TLS record failed its integrity check: it was changed on the way";
    default:
      return {};
  }
}

std::string cause_of_failure(const SSL* ssl) {
  const auto* verdict = static_cast<const Verdict*>(SSL_get_app_data(ssl));
  if (!verdict->fault.empty()) return verdict->fault;
  // The first of TLS's own errors is the cause. Earlier ones are a cipher's, and later ones pass it up.
  while (ERR_peek_error() != ERR_peek_last_error() && ERR_GET_LIB(ERR_peek_error()) != ERR_LIB_SSL)
    ERR_get_error();
  const unsigned long error = ERR_peek_error();
  const int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
  if (const int alert = reason - SSL_AD_REASON_OFFSET; alert >= 0 && alert <= UINT8_MAX) {
    const std::string_view name =
        alert == SSL_AD_CERTIFICATE_REQUIRED ? "certificate required" : SSL_alert_desc_string_long(alert);
    return fmt::format("{} (TLS alert {}, {})", meaning_of_alert(ssl, alert), alert, name);
  }
  const std::string meaning = meaning_of_reason(ssl, reason);
  return meaning.empty() ? "it broke the rules of TLS: " + take_reason() : meaning;
}

}  // namespace

int note_verdict(int passed, X509_STORE_CTX* chain) {
  if (passed == 1) return passed;
  const auto* ssl =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
  auto* verdict = static_cast<Verdict*>(SSL_get_app_data(ssl));
  verdict->fault = fault_of(chain, verdict->host);
  return passed;
}

Error explain_failure(const SSL* ssl) {
  Error error{Errc::tls_failure, cause_of_failure(ssl)};
  ERR_clear_error();
  return error;
}

Result<> check_greeting(ByteView first) {
  if (first.front() == SSL3_RT_HANDSHAKE) return {};
  // A Kafka client begins with the size of a small request.
  if (first.front() == 0) {
    return fail(
        Errc::tls_failure,
        "it is a plaintext Kafka client on a TLS listener: set its security.protocol to SSL or SASL_SSL");
  }
  if (as_text(first) == "GET " || as_text(first) == "POST")
    return fail(Errc::tls_failure, "it sent plaintext HTTP to a TLS listener");
  return fail(Errc::tls_failure, "it sent bytes that are not TLS");
}

}  // namespace millrace::io::tls
