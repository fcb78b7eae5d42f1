#include "config/credentials.h"

#include <algorithm>
#include <array>

#include "config/text.h"

namespace millrace::config {
namespace {

constexpr auto kTlsNames = std::to_array<std::string_view>(
    {"ssl.cipher.suites", "ssl.enabled.protocols", "ssl.endpoint.identification.algorithm",
     "ssl.key.password", "ssl.keystore.certificate.chain", "ssl.keystore.key", "ssl.keystore.location",
     "ssl.keystore.password", "ssl.keystore.type", "ssl.protocol", "ssl.truststore.certificates",
     "ssl.truststore.location", "ssl.truststore.password", "ssl.truststore.type"});

// Each error begins with the whole name of the setting at fault.
class TlsReader {
 public:
  TlsReader(const Settings& settings, const Settings& prefixes) : settings_(settings), prefixes_(prefixes) {}

  Result<io::TlsSettings> read() {
    MILLRACE_TRY(check_type("ssl.keystore.type"));
    MILLRACE_TRY(check_type("ssl.truststore.type"));
    MILLRACE_TRY(read_stores());
    MILLRACE_TRY(read_versions());
    MILLRACE_TRY(read_host_check());
    for (const std::string_view suite : split_list(value("ssl.cipher.suites")))
      tls_.cipher_suites.emplace_back(suite);
    return std::move(tls_);
  }

 private:
  std::string_view value(const char* name) const {
    const auto found = settings_.find(name);
    return found == settings_.end() ? std::string_view() : trim(found->second);
  }

  std::string whole(const char* name) const {
    const auto prefix = prefixes_.find(name);
    return prefix == prefixes_.end() ? name : prefix->second + name;
  }

  std::unexpected<Error> not_allowed(const char* name, std::string_view allowed) const {
    return fail(Errc::invalid_config, "{} must be {}, not {}", whole(name), allowed, in_quotes(value(name)));
  }

  // The bytes tell the format, so the type is only checked for a kind of store that is not a file.
  Result<> check_type(const char* name) const {
    const std::string type = uppercase(value(name));
    if (type.empty() || type == "PEM" || type == "PKCS12" || type == "JKS" || type == "JCEKS") return {};
    return not_allowed(name, "PEM or PKCS12");
  }

  Result<io::TlsSource> source(const char* location, const char* password, const char* text) const {
    if (is_pem(value(location))) {
      return fail(Errc::invalid_config, "{} must name a file; PEM itself goes in {}", whole(location), text);
    }
    if (value(text).empty()) {
      if (value(location).empty()) return io::TlsSource{};
      return io::TlsSource{.path = std::string(value(location)),
                           .password = std::string(value(password)),
                           .setting = whole(location)};
    }
    if (value(location).empty())
      return io::TlsSource{.pem = std::string(value(text)), .setting = whole(text)};
    return fail(Errc::invalid_config, "{} and {} are both set; remove one of them", whole(text),
                whole(location));
  }

  Result<> read_stores() {
    constexpr const char* kChain = "ssl.keystore.certificate.chain";
    constexpr const char* kKey = "ssl.keystore.key";
    MILLRACE_TRY_VALUE(chain, source("ssl.keystore.location", "ssl.keystore.password", kChain));
    MILLRACE_TRY_VALUE(
        trusted, source("ssl.truststore.location", "ssl.truststore.password", "ssl.truststore.certificates"));
    if (const bool has_key = !value(kKey).empty(); has_key == chain.pem.empty()) {
      return fail(Errc::invalid_config, "{} needs {}; set both, or ssl.keystore.location alone",
                  whole(has_key ? kKey : kChain), has_key ? kChain : kKey);
    }
    if (!chain.pem.empty()) tls_.key = {.pem = std::string(value(kKey)), .setting = whole(kKey)};
    tls_.chain = std::move(chain);
    tls_.trusted = std::move(trusted);
    tls_.key_password = value("ssl.key.password");
    return {};
  }

  Result<> read_versions() {
    constexpr const char* kEnabled = "ssl.enabled.protocols";
    const auto enabled = split_list(value(kEnabled));
    if (!enabled.empty()) tls_.tls_1_2 = tls_.tls_1_3 = false;
    for (const std::string_view item : enabled) {
      const std::string version = lowercase(item);
      tls_.tls_1_2 |= version == "tlsv1.2";
      tls_.tls_1_3 |= version == "tlsv1.3";
      // Old files list the retired versions too, and Java skips them as well.
      if (version != "tlsv1.2" && version != "tlsv1.3" && version != "tlsv1.1" && version != "tlsv1") {
        return not_allowed(kEnabled, "a list of TLSv1.2, TLSv1.3");
      }
    }
    if (!tls_.tls_1_2 && !tls_.tls_1_3) return not_allowed(kEnabled, "a list with TLSv1.2 or TLSv1.3");
    const std::string newest = lowercase(value("ssl.protocol"));
    if (newest.empty() || newest == "tls" || newest == "tlsv1.3") return {};
    if (newest != "tlsv1.2") return not_allowed("ssl.protocol", "TLSv1.2 or TLSv1.3");
    tls_.tls_1_3 = false;
    if (tls_.tls_1_2) return {};
    return fail(Errc::invalid_config, "{} is TLSv1.2, which {} leaves out; remove one of them",
                whole("ssl.protocol"), whole(kEnabled));
  }

  Result<> read_host_check() {
    constexpr const char* kName = "ssl.endpoint.identification.algorithm";
    if (!settings_.contains(kName)) return {};
    tls_.verify_host = !value(kName).empty();
    if (!tls_.verify_host || lowercase(value(kName)) == "https") return {};
    return not_allowed(kName, "https, or empty to accept any host name");
  }

  const Settings& settings_;
  const Settings& prefixes_;
  io::TlsSettings tls_;
};

}  // namespace

bool is_tls_setting(std::string_view name) { return std::ranges::find(kTlsNames, name) != kTlsNames.end(); }

Result<io::TlsSettings> parse_tls(const Settings& settings, const Settings& prefixes) {
  return TlsReader(settings, prefixes).read();
}

Result<Mechanism> parse_mechanism(std::string_view setting, std::string_view text) {
  const std::string wanted = uppercase(trim(text));
  for (const Mechanism mechanism : {Mechanism::plain, Mechanism::scram_sha_256, Mechanism::scram_sha_512}) {
    if (name(mechanism) == wanted) return mechanism;
  }
  const bool is_kafkas = wanted == "GSSAPI" || wanted == "OAUTHBEARER";
  return fail(Errc::invalid_config, "{} has {}, which {}; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", setting,
              in_quotes(trim(text)), is_kafkas ? "Millrace does not serve" : "is no SASL mechanism");
}

std::string_view module_for(Mechanism mechanism) {
  return mechanism == Mechanism::plain ? "org.apache.kafka.common.security.plain.PlainLoginModule"
                                       : "org.apache.kafka.common.security.scram.ScramLoginModule";
}

// By the class's own name, since frameworks move Kafka's classes into packages of theirs.
bool is_module_for(Mechanism mechanism, const JaasModule& module) {
  const std::string_view wanted = module_for(mechanism);
  return ("." + module.name).ends_with(wanted.substr(wanted.rfind('.')));
}

Result<Login> parse_login(std::string_view mechanism_name, std::string_view jaas) {
  MILLRACE_TRY_VALUE(mechanism, parse_mechanism("sasl.mechanism", mechanism_name));
  MILLRACE_TRY_VALUE(module, parse_jaas(jaas));
  // Java's client takes the name and password from either.
  if (!is_module_for(Mechanism::plain, module) && !is_module_for(Mechanism::scram_sha_256, module)) {
    return fail(Errc::invalid_config, "sasl.jaas.config has a login module that Millrace lacks; use {}",
                module_for(mechanism));
  }
  if (lowercase(module.options["tokenauth"]) == "true") {
    return fail(Errc::invalid_config,
                "sasl.jaas.config has tokenauth, but Millrace has no delegation tokens; log in as a user");
  }
  Login login{mechanism, module.options["username"], module.options["password"]};
  if (!login.user.empty() && !login.password.empty()) return login;
  return fail(Errc::invalid_config,
              R"(sasl.jaas.config needs username="..." and password="..." to log in with)");
}

}  // namespace millrace::config
