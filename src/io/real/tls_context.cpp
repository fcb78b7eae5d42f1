#include <algorithm>
#include <mutex>

#include <openssl/x509v3.h>

#include "base/log.h"
#include "io/real/tls_failures.h"
#include "io/real/tls_handshake.h"
#include "io/real/tls_names.h"
#include "io/real/tls_store.h"
#include "io/tls.h"

namespace millrace::io {
namespace tls {
namespace {

using Role = TlsContext::Role;

// AES-128 first: it is the cheapest for each byte where the CPU has AES instructions.
constexpr const char* kSuites13 =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr const char* kSuites12 = "ECDHE+AESGCM+AES128:ECDHE+AESGCM+AES256:ECDHE+CHACHA20";

// Their names must fit in one message, which Java limits to 32 KiB.
constexpr size_t kMostAuthoritiesNamed = 100;

// What the sources held at one moment.
struct Contents {
  std::string chain, key, trusted;

  bool operator==(const Contents&) const = default;
};

Result<Contents> read_all(const TlsSettings& settings) {
  MILLRACE_TRY_VALUE(chain, read_contents(settings.chain));
  MILLRACE_TRY_VALUE(key, read_contents(settings.key));
  MILLRACE_TRY_VALUE(trusted, read_contents(settings.trusted));
  return Contents{std::move(chain), std::move(key), std::move(trusted)};
}

Result<> choose_suites(SSL_CTX* context, const TlsSettings& settings) {
  std::string suites_12 = settings.cipher_suites.empty() ? kSuites12 : "";
  std::string suites_13 = settings.cipher_suites.empty() ? kSuites13 : "";
  for (const std::string& suite : settings.cipher_suites) {
    if (suite == "TLS_EMPTY_RENEGOTIATION_INFO_SCSV") continue;  // Java lists this signal as a suite.
    const std::string_view own_name = OPENSSL_cipher_name(suite.c_str());
    if (own_name == "(NONE)") {
      return fail(Errc::invalid_config,
                  "ssl.cipher.suites names {}, which OpenSSL does not have: use names such as "
                  "TLS_AES_128_GCM_SHA256, as `openssl ciphers -stdname` lists them",
                  log::printable(suite));
    }
    // OpenSSL has names of its own only for the suites before TLS 1.3.
    std::string& list = own_name == suite ? suites_13 : suites_12;
    list += fmt::format("{}{}", list.empty() ? "" : ":", own_name);
  }
  const bool with_13 =
      settings.tls_1_3 && !suites_13.empty() && SSL_CTX_set_ciphersuites(context, suites_13.c_str()) == 1;
  const bool with_12 = settings.tls_1_2 && !suites_12.empty() &&
                       SSL_CTX_set_cipher_list(context, (suites_12 + ":!aNULL:!eNULL").c_str()) == 1;
  if (!with_12 && !with_13) {
    return fail(Errc::invalid_config,
                "ssl.cipher.suites has no suite that encrypts and authenticates for the versions in "
                "ssl.enabled.protocols");
  }
  SSL_CTX_set_min_proto_version(context, with_12 ? TLS1_2_VERSION : TLS1_3_VERSION);
  SSL_CTX_set_max_proto_version(context, with_13 ? TLS1_3_VERSION : TLS1_2_VERSION);
  return {};
}

// A store may hold its certificates in any order, and others beside them.
std::vector<X509*> chain_of(X509* own, const std::vector<Certificate>& certificates) {
  std::vector<X509*> chain{own};
  for (size_t i = 0; i < chain.size(); ++i) {
    for (const Certificate& issuer : certificates) {
      const auto same = [&](const X509* taken) { return X509_cmp(taken, issuer.get()) == 0; };
      if (X509_check_issued(issuer.get(), chain[i]) == X509_V_OK && std::ranges::none_of(chain, same))
        chain.push_back(issuer.get());
    }
  }
  return chain;
}

Result<Store> parse_own(const TlsSettings& settings, const Contents& contents) {
  const bool apart = !settings.key.empty();
  const TlsSource& key_source = apart ? settings.key : settings.chain;
  const std::string& password = settings.key_password.empty() ? key_source.password : settings.key_password;
  if (settings.chain.empty()) {
    return fail(Errc::invalid_config,
                "{} has no certificate to go with it: set ssl.keystore.certificate.chain",
                name_of(settings.key));
  }
  MILLRACE_TRY_VALUE(store, parse_store(settings.chain, contents.chain, apart ? nullptr : &password));
  if (apart) {
    MILLRACE_TRY_VALUE(keys, parse_store(settings.key, contents.key, &password));
    store.key = std::move(keys.key);
  }
  if (store.certificates.empty())
    return fail(Errc::invalid_config, "{} holds no certificate", name_of(settings.chain));
  if (!store.key) return fail(Errc::invalid_config, "{} holds no private key", name_of(key_source));
  return std::move(store);
}

Result<> use_own_certificate(SSL_CTX* context, const TlsSettings& settings, const Contents& contents) {
  MILLRACE_TRY_VALUE(store, parse_own(settings, contents));
  const auto own = std::ranges::find_if(store.certificates, [&](const Certificate& certificate) {
    return X509_check_private_key(certificate.get(), store.key.get()) == 1;
  });
  if (own == store.certificates.end()) {
    return fail(Errc::invalid_config, "the key in {} does not match the certificate ({}) in {}",
                name_of(settings.key.empty() ? settings.chain : settings.key),
                subject_of(store.certificates.front().get()), name_of(settings.chain));
  }
  if (const ASN1_TIME* end = X509_get0_notAfter(own->get()); X509_cmp_current_time(end) < 0) {
    return fail(Errc::invalid_config, "the certificate ({}) in {} expired on {}: renew it",
                subject_of(own->get()), name_of(settings.chain), date_of(end));
  }
  const std::vector<X509*> chain = chain_of(own->get(), store.certificates);
  const auto add = [context](X509* issuer) { return SSL_CTX_add1_chain_cert(context, issuer) == 1; };
  if (SSL_CTX_use_certificate(context, own->get()) != 1 ||
      SSL_CTX_use_PrivateKey(context, store.key.get()) != 1 ||
      !std::all_of(chain.begin() + 1, chain.end(), add)) {
    return fail(Errc::invalid_config, "OpenSSL refuses the certificate ({}) in {}: {}",
                subject_of(own->get()), name_of(settings.chain), take_reason());
  }
  return {};
}

Result<> use_authorities(SSL_CTX* context, const TlsSource& source, std::string_view contents, Role role) {
  MILLRACE_TRY_VALUE(store, parse_store(source, contents, nullptr));
  if (store.certificates.empty())
    return fail(Errc::invalid_config, "{} holds no certificate", name_of(source));
  // A client with several certificates chooses by the authorities that the server names.
  const bool named = role == Role::server && store.certificates.size() <= kMostAuthoritiesNamed;
  for (const Certificate& authority : store.certificates) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) != 1 ||
        (named && SSL_CTX_add_client_CA(context, authority.get()) != 1)) {
      return fail(Errc::invalid_config, "OpenSSL refuses the certificate ({}) in {}: {}",
                  subject_of(authority.get()), name_of(source), take_reason());
    }
  }
  // As in Java, whatever is in a trust store is trusted, root or not.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  return {};
}

int verify_mode(const TlsSettings& settings, Role role) {
  if (role == Role::client) return settings.verify_server ? SSL_VERIFY_PEER : SSL_VERIFY_NONE;
  if (settings.client_auth == ClientAuth::requested) return SSL_VERIFY_PEER;
  if (settings.client_auth == ClientAuth::required) return SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
  return SSL_VERIFY_NONE;
}

Result<> configure(SSL_CTX* context, const TlsSettings& settings, const Contents& contents, Role role) {
  // No session is resumed, so every connection's certificate is checked against today's files and clock.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                   SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_dh_auto(context, 1);
  SSL_CTX_set_verify(context, verify_mode(settings, role), note_verdict);
  MILLRACE_TRY(choose_suites(context, settings));

  if (!settings.chain.empty() || !settings.key.empty()) {
    MILLRACE_TRY(use_own_certificate(context, settings, contents));
  } else if (role == Role::server) {
    return fail(Errc::invalid_config,
                "a TLS listener needs a key and a certificate: set ssl.keystore.location");
  }
  if (!settings.trusted.empty()) return use_authorities(context, settings.trusted, contents.trusted, role);
  if (verify_mode(settings, role) != SSL_VERIFY_NONE) SSL_CTX_set_default_verify_paths(context);
  return {};
}

class Context final : public TlsContext {
 public:
  Context(TlsSettings settings, Role role) : settings_(std::move(settings)), role_(role) {}

  Task<Result<TlsSession>> accept(std::unique_ptr<Stream> stream, Duration timeout) override {
    return tls::accept(current(), std::move(stream), timeout);
  }

  Task<Result<TlsSession>> connect(std::unique_ptr<Stream> stream, std::string host,
                                   Duration timeout) override {
    return tls::connect(current(), std::move(stream), std::move(host), settings_.verify_host, timeout);
  }

  Result<bool> reload() override {
    const std::lock_guard reloading(reload_mutex_);
    MILLRACE_TRY_VALUE(contents, read_all(settings_));
    if (contents == loaded_) return false;
    std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
    if (!context) return fail(Errc::invalid_config, "cannot set up TLS: {}", take_reason());
    const Result<> configured = configure(context.get(), settings_, contents, role_);
    ERR_clear_error();  // The thread may be that of a program which uses OpenSSL itself.
    MILLRACE_TRY(configured);
    loaded_ = std::move(contents);
    const std::lock_guard lock(current_mutex_);
    current_.swap(context);
    return true;
  }

  std::optional<std::string> own_subject() const override {
    const std::shared_ptr<SSL_CTX> context = current();
    const X509* own = SSL_CTX_get0_certificate(context.get());
    if (own == nullptr) return std::nullopt;
    return spell(X509_get_subject_name(own));
  }

 private:
  std::shared_ptr<SSL_CTX> current() const {
    const std::lock_guard lock(current_mutex_);
    return current_;
  }

  const TlsSettings settings_;
  const Role role_;
  std::mutex reload_mutex_;  // Held while files are read, so no loop takes it.
  std::optional<Contents> loaded_;
  mutable std::mutex current_mutex_;
  std::shared_ptr<SSL_CTX> current_;
};

}  // namespace
}  // namespace tls

Result<std::shared_ptr<TlsContext>> TlsContext::load(const TlsSettings& settings, Role role) {
  auto context = std::make_shared<tls::Context>(settings, role);
  MILLRACE_TRY(context->reload());
  return context;
}

}  // namespace millrace::io
