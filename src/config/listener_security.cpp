#include "config/listener_security.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "config/credentials.h"
#include "config/http.h"
#include "config/listener_entries.h"
#include "config/text.h"

namespace millrace::config {
namespace {

constexpr std::string_view kJaas = "sasl.jaas.config";
constexpr std::string_view kUserOption = "user_";

// An entry, and the name under which it was found.
using Named = Entries::value_type;

class Securer {
 public:
  Securer(const Entries& entries, const Entries& scoped, BrokerConfig& config, Warnings& warnings)
      : entries_(entries), scoped_(scoped), config_(config), warnings_(warnings) {}

  Result<> run() {
    for (Listener& listener : config_.listeners) {
      if (listener.security.tls) MILLRACE_TRY(settle_tls(listener));
      if (listener.security.sasl) MILLRACE_TRY(settle_sasl(listener));
      if (listener.security.sasl && listener.name == config_.inter_broker_listener_name) {
        MILLRACE_TRY(settle_own_login(listener));
      }
    }
    MILLRACE_TRY(settle_http(entries_, config_, warnings_));
    if (serves_https()) MILLRACE_TRY(settle_https(*config_.http));
    warn_of_unused();
    return {};
  }

 private:
  const Named* take(const Entries& from, std::string_view name) {
    const auto found = from.find(name);
    if (found == from.end() || !config_.given.contains(found->first)) return nullptr;
    used_.insert(found->first);
    return &*found;
  }

  // The most specific entry that the listener has.
  const Named* find(const Listener& listener, std::string_view name,
                    std::optional<Mechanism> mechanism = {}) {
    const Named* found = take(scoped_, listener_prefix(listener, mechanism).append(name));
    if (found == nullptr && mechanism) found = take(scoped_, listener_prefix(listener).append(name));
    return found != nullptr ? found : take(entries_, name);
  }

  // Only a listener that was asked for can be secured, so this was given.
  const Entry& listeners_entry() const {
    const Entry* entry = find_entry(entries_, "listeners");
    return entry != nullptr ? *entry : *find_entry(entries_, "listener.security.protocol.map");
  }

  void warn(const Named& named, std::string_view what) {
    std::string warning = fmt::format("{}: {} {}", named.second.place, named.first, what);
    if (std::ranges::find(warnings_, warning) == warnings_.end()) warnings_.push_back(std::move(warning));
  }

  Result<io::TlsSettings> read_tls(const Listener& listener) {
    Settings values;
    Settings prefixes;
    std::vector<const Named*> sources;
    for (const Setting& setting : broker_settings()) {
      const Named* found = is_tls_setting(setting.name) ? find(listener, setting.name) : nullptr;
      if (found == nullptr) continue;
      values[setting.name] = found->second.value;
      prefixes[setting.name] = found->first.substr(0, found->first.size() - setting.name.size());
      sources.push_back(found);
    }
    auto tls = parse_tls(values, prefixes);
    if (tls) return tls;
    const std::string& message = tls.error().message;
    const auto at_fault = std::ranges::find_if(
        sources, [&](const Named* named) { return message.starts_with(named->first + ' '); });
    return refuse(at_fault == sources.end() ? listeners_entry() : (*at_fault)->second, "{}", message);
  }

  Result<> settle_tls(Listener& listener) {
    MILLRACE_TRY_VALUE(tls, read_tls(listener));
    if (tls.chain.empty()) {
      return refuse(listeners_entry(),
                    "listener {} uses TLS but has no certificate; set ssl.keystore.location to a PEM or "
                    "PKCS#12 file with its key and certificate",
                    listener.name);
    }
    if (const Named* versions = find(listener, "ssl.enabled.protocols")) {
      for (const std::string_view version : split_list(versions->second.value)) {
        if (version.ends_with('1')) warn(*versions, "has versions before TLSv1.2, which are never spoken");
      }
    }
    settle_client_auth(listener, tls);
    if (const Named* rules = find(listener, "ssl.principal.mapping.rules")) {
      listener.security.principal_mapping_rules = rules->second.value;
    }
    listener.security.tls = std::move(tls);
    return {};
  }

  bool serves_https() const { return config_.http && config_.http->tls; }

  // It has no name, so it takes the settings without a prefix, or else those of the listener that it obeys.
  Result<> settle_https(HttpListener& http) {
    MILLRACE_TRY_VALUE(tls, read_tls(Listener()));
    const ListenerSecurity& obeyed = obeyed_listener(config_).security;
    if (tls.chain.empty() && obeyed.tls) tls = *obeyed.tls;
    if (tls.chain.empty()) {
      return refuse(*find_entry(entries_, "http.listener"),
                    "http.listener uses TLS but has no certificate; set ssl.keystore.location to a PEM or "
                    "PKCS#12 file with its key and certificate");
    }
    // It is only requested, since whatever probes the broker's health has none.
    const bool asks = wants_certificate(obeyed) && !obeyed.sasl;
    tls.client_auth = asks ? io::ClientAuth::requested : io::ClientAuth::none;
    tls.trusted = asks ? obeyed.tls->trusted : io::TlsSource();
    http.tls = std::move(tls);
    return {};
  }

  void settle_client_auth(const Listener& listener, io::TlsSettings& tls) {
    constexpr const char* kName = "ssl.client.auth";
    const Named* auth = find(listener, kName);
    const std::string choice = auth == nullptr ? "none" : lowercase(auth->second.value);
    if (choice == "none") return;
    if (listener.security.sasl && auth->first == kName) {
      return warn(*auth,
                  fmt::format("does not apply to {}, which has SASL; set {}{} to ask for certificates there",
                              listener.name, listener_prefix(listener), kName));
    }
    tls.client_auth = choice == "required" ? io::ClientAuth::required : io::ClientAuth::requested;
    if (tls.trusted.empty()) {
      warn(*auth,
           "accepts a certificate from any authority that this system trusts; name yours in "
           "ssl.truststore.location");
    }
  }

  Result<> settle_sasl(Listener& listener) {
    SaslSettings& sasl = *listener.security.sasl;
    if (const Named* enabled = find(listener, "sasl.enabled.mechanisms")) {
      for (const std::string_view item : split_list(enabled->second.value)) {
        const auto mechanism = parse_mechanism(enabled->first, item);
        if (!mechanism) return refuse(enabled->second, "{}", mechanism.error().message);
        if (!enables(listener, *mechanism)) sasl.mechanisms.push_back(*mechanism);
      }
    }
    if (sasl.mechanisms.empty()) {
      return refuse(
          listeners_entry(),
          "listener {} uses SASL but has no mechanism; set sasl.enabled.mechanisms to any of PLAIN, "
          "SCRAM-SHA-256 and SCRAM-SHA-512",
          listener.name);
    }
    for (const Mechanism mechanism : sasl.mechanisms) {
      MILLRACE_TRY(settle_users(listener, mechanism));
      const Named* reauth = find(listener, "connections.max.reauth.ms", mechanism);
      const int64_t limit = reauth == nullptr ? 0 : *parse_integer(reauth->second.value);
      if (limit > 0 && (sasl.max_reauth_ms == 0 || limit < sasl.max_reauth_ms)) sasl.max_reauth_ms = limit;
    }
    return {};
  }

  static bool enables(const Listener& listener, Mechanism mechanism) {
    const auto& enabled = listener.security.sasl->mechanisms;
    return std::ranges::find(enabled, mechanism) != enabled.end();
  }

  struct Jaas {
    const Named* source = nullptr;  // Null if the mechanism has none.
    JaasModule module;
  };

  // An error of the parser begins with the setting's name, which gets its prefix back.
  static std::unexpected<Error> refuse_jaas(const Named& jaas, const Error& error) {
    return refuse(jaas.second, "{}{}", jaas.first.substr(0, jaas.first.size() - kJaas.size()), error.message);
  }

  Result<Jaas> jaas_of(const Listener& listener, Mechanism mechanism) {
    const Named* source = find(listener, kJaas, mechanism);
    if (source == nullptr) return Jaas{};
    auto module = parse_jaas(source->second.value);
    if (!module) return refuse_jaas(*source, module.error());
    if (is_module_for(mechanism, *module)) return Jaas{source, std::move(*module)};
    // One without a mechanism in its prefix may be meant for another of the listener's.
    const auto takes_it = [&](Mechanism other) { return is_module_for(other, *module); };
    if (!source->first.starts_with(listener_prefix(listener, mechanism)) &&
        std::ranges::any_of(listener.security.sasl->mechanisms, takes_it)) {
      return Jaas{};
    }
    return refuse(source->second, "{} has a login module that is not for {}; use {}", source->first,
                  name(mechanism), module_for(mechanism));
  }

  std::unexpected<Error> refuse_missing_jaas(const Listener& listener, Mechanism mechanism, const Jaas& jaas,
                                             std::string_view problem, std::string_view options) const {
    return refuse(jaas.source != nullptr ? jaas.source->second : listeners_entry(),
                  "listener {} {}; set {}{}={} required {}; (a JAAS file is not read)", listener.name,
                  problem, listener_prefix(listener, mechanism), kJaas, module_for(mechanism), options);
  }

  Result<> settle_users(Listener& listener, Mechanism mechanism) {
    MILLRACE_TRY_VALUE(jaas, jaas_of(listener, mechanism));
    auto& users = listener.security.sasl->plain_users;
    for (const auto& [option, password] : jaas.module.options) {
      if (option == "username" || option == "password") continue;
      if (!option.starts_with(kUserOption)) {
        warn(*jaas.source, "has options other than username, password and user_NAME, which are ignored");
      } else if (mechanism != Mechanism::plain) {
        warn(*jaas.source, "lists users, which only PLAIN takes; put SCRAM users in sasl.initial.users");
      } else if (option == kUserOption || password.empty()) {
        return refuse(jaas.source->second, "{} has a user with no name or no password", jaas.source->first);
      } else {
        users[option.substr(kUserOption.size())] = password;
      }
    }
    if (mechanism != Mechanism::plain || !users.empty()) return {};
    return refuse_missing_jaas(listener, mechanism, jaas, "enables PLAIN but has no users for it",
                               R"(user_NAME="PASSWORD")");
  }

  Result<> settle_own_login(const Listener& listener) {
    const Named* chosen = take(entries_, "sasl.mechanism.inter.broker.protocol");
    // Kafka needs it on a single node too, so a file that has it is not at fault.
    if (!config_.zookeeper_connect) return {};
    Mechanism mechanism = listener.security.sasl->mechanisms.front();
    if (chosen != nullptr) {
      const auto named = parse_mechanism(chosen->first, chosen->second.value);
      if (!named) return refuse(chosen->second, "{}", named.error().message);
      mechanism = *named;
    }
    if (!enables(listener, mechanism)) {
      return refuse(chosen->second, "{} is {}, which listener {} lacks; add it to sasl.enabled.mechanisms",
                    chosen->first, name(mechanism), listener.name);
    }
    MILLRACE_TRY_VALUE(jaas, jaas_of(listener, mechanism));
    if (!jaas.module.options.contains("username")) {
      return refuse_missing_jaas(listener, mechanism, jaas,
                                 "is for brokers, but this one has no login for it",
                                 R"(username="NAME" password="PASSWORD" ...)");
    }
    const auto login = parse_login(name(mechanism), jaas.source->second.value);
    if (!login) return refuse_jaas(*jaas.source, login.error());
    const auto& users = listener.security.sasl->plain_users;
    const auto own = users.find(login->user);
    if (mechanism == Mechanism::plain && own != users.end() && own->second != login->password) {
      warn(*jaas.source,
           "lists its own username with another password, so brokers that share it cannot log in to each "
           "other");
    }
    config_.inter_broker_login = *login;
    return {};
  }

  void warn_of_unused() {
    const auto any = [&](auto has) {
      return std::ranges::any_of(config_.listeners, [&](const Listener& one) { return has(one.security); });
    };
    const bool has_tls =
        serves_https() || any([](const ListenerSecurity& security) { return security.tls.has_value(); });
    const bool has_sasl = any([](const ListenerSecurity& security) { return security.sasl.has_value(); });
    std::map<std::string_view, std::vector<std::string>> by_reason;
    for (const Entries* from : {&entries_, &scoped_}) {
      for (const auto& [name, entry] : *from) {
        if (!config_.given.contains(name) || used_.contains(name)) continue;
        const Setting& setting =
            from == &scoped_ ? *find_listener_setting(name) : *find_setting(broker_settings(), name);
        const bool of_tls = setting.name.starts_with("ssl.");
        if (!of_tls && !setting.name.starts_with("sasl.") && setting.reach != Reach::mechanism) continue;
        if (of_tls ? !has_tls : !has_sasl) {
          by_reason[of_tls ? "no listener uses TLS" : "no listener uses SASL"].push_back(
              as_written(name, entry));
        } else if (setting.reach != Reach::broker || name == "sasl.mechanism.inter.broker.protocol") {
          by_reason["the listeners concerned lack that protocol or mechanism, or have a value of their own"]
              .push_back(as_written(name, entry));
        }
      }
    }
    for (const auto& [reason, names] : by_reason) {
      warnings_.push_back(fmt::format("no effect, as {}: {}", reason, fmt::join(names, ", ")));
    }
  }

  const Entries& entries_;
  const Entries& scoped_;
  BrokerConfig& config_;
  Warnings& warnings_;
  std::set<std::string_view> used_;
};

}  // namespace

Result<> secure_listeners(const Entries& entries, const Entries& scoped, BrokerConfig& config,
                          Warnings& warnings) {
  return Securer(entries, scoped, config, warnings).run();
}

}  // namespace millrace::config
