#include "client/protection.h"

#include "client/dialer.h"
#include "client/settings.h"
#include "client/settings_table.h"
#include "config/credentials.h"
#include "config/text.h"

namespace millrace::client {
namespace {

// Puts the file of one of librdkafka's settings in `source`.
Result<> take_file(const ClientSettings& settings, std::string_view name, io::TlsSource& source) {
  const std::string path(config::trim(settings.text(name)));
  if (path.empty()) return {};
  if (!source.empty())
    return fail(Errc::invalid_config, "{} and {} are two ways to say one thing; keep one", name,
                source.setting);
  source = {.path = path, .setting = std::string(name)};
  return {};
}

Result<io::TlsSettings> tls_of(const ClientSettings& settings) {
  Settings given;
  for (const Setting& setting : settings_table()) {
    if (settings.was_given(setting.name) && config::is_tls_setting(setting.name))
      given[std::string(setting.name)] = settings.text(setting.name);
  }
  // That is librdkafka's word for Java's empty value.
  if (const auto check = given.find("ssl.endpoint.identification.algorithm");
      check != given.end() && config::lowercase(check->second) == "none") {
    check->second.clear();
  }
  MILLRACE_TRY_VALUE(tls, config::parse_tls(given));
  MILLRACE_TRY(take_file(settings, "ssl.ca.location", tls.trusted));
  MILLRACE_TRY(take_file(settings, "ssl.certificate.location", tls.chain));
  MILLRACE_TRY(take_file(settings, "ssl.key.location", tls.key));
  if (tls.chain.empty() && !tls.key.empty())
    return fail(Errc::invalid_config, "{} needs ssl.certificate.location", tls.key.setting);
  tls.key_password = settings.text("ssl.key.password");
  return tls;
}

Result<config::Login> login_of(const ClientSettings& settings) {
  const std::string other = config::uppercase(settings.text("sasl.mechanisms"));
  const std::string& name = other.empty() ? settings.text("sasl.mechanism") : other;
  if (settings.was_given("sasl.mechanism") && name != settings.text("sasl.mechanism"))
    return fail(Errc::invalid_config, "sasl.mechanism and sasl.mechanisms differ; keep one");
  const std::string& user = settings.text("sasl.username");
  const std::string& password = settings.text("sasl.password");
  if (user.empty() && password.empty() && !settings.text("sasl.jaas.config").empty())
    return config::parse_login(name, settings.text("sasl.jaas.config"));
  if (user.empty() || password.empty()) {
    return fail(Errc::invalid_config,
                "security.protocol={} needs both sasl.username and sasl.password, or else sasl.jaas.config",
                settings.text("security.protocol"));
  }
  MILLRACE_TRY_VALUE(mechanism, config::parse_mechanism("sasl.mechanism", name));
  return config::Login{mechanism, user, password};
}

// Whoever gives a certificate or a password and forgets the protocol must not end up in the clear.
Result<> require_protocol(const ClientSettings& settings) {
  if (settings.was_given("security.protocol")) return {};
  for (const Setting& setting : settings_table()) {
    const bool is_tls = setting.name.starts_with("ssl.");
    if ((is_tls || setting.name.starts_with("sasl.")) && settings.was_given(setting.name)) {
      return fail(Errc::invalid_config, "{} needs security.protocol={} or SASL_SSL", setting.name,
                  is_tls ? "SSL" : "SASL_PLAINTEXT");
    }
  }
  return {};
}

Result<Protection> protection_of(const ClientSettings& settings) {
  MILLRACE_TRY(require_protocol(settings));
  const std::string& protocol = settings.text("security.protocol");
  Protection protection;
  if (protocol.ends_with("SSL")) {
    MILLRACE_TRY_VALUE(tls, tls_of(settings));
    protection.tls = std::move(tls);
  }
  if (protocol.starts_with("SASL")) {
    MILLRACE_TRY_VALUE(login, login_of(settings));
    protection.login = std::move(login);
  }
  return protection;
}

}  // namespace

Outcome<Protection> Protection::from(const ClientSettings& settings) {
  Result<Protection> protection = protection_of(settings);
  if (!protection) return failure(Kind::invalid, "{}", protection.error().message);
  return std::move(*protection);
}

Outcome<std::unique_ptr<io::Network>> Protection::dialer(io::Network& plain, io::Clock& clock,
                                                         io::Random& random) const {
  Result<std::shared_ptr<io::TlsContext>> context;
  if (tls) context = io::TlsContext::load(*tls, io::TlsContext::Role::client);
  if (!context) return failure(Kind::invalid, "{}", context.error().message);
  return make_dialer(plain, clock, random, std::move(*context), login);
}

}  // namespace millrace::client
