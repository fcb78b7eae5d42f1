#include "config/secure.h"

#include <algorithm>

#include "config/http.h"
#include "config/initial_users.h"
#include "config/listener_security.h"
#include "config/text.h"

namespace millrace::config {
namespace {

// Semicolons part them, since a certificate's subject has commas.
Result<> settle_super_users(const Entries& entries, BrokerConfig& config, Warnings& warnings) {
  const Entry* entry = find_entry(entries, "super.users");
  if (entry == nullptr || !config.authorizer) return {};
  for (const std::string_view user : split_list(entry->value, ';')) {
    if (!user.starts_with("User:") || user == "User:") {
      return refuse(*entry, "each of super.users must be User:name, with semicolons between them, not {}",
                    in_quotes(user));
    }
    if (user.substr(1).contains("User:")) {
      warnings.push_back(fmt::format("{}: super.users has {} as one user; put semicolons between users",
                                     entry->place, in_quotes(user)));
    }
    config.super_users.emplace_back(user);
  }
  return {};
}

Result<> settle_initial_users(const Entries& entries, BrokerConfig& config) {
  const Entry* entry = find_entry(entries, "sasl.initial.users");
  if (entry == nullptr) return {};
  auto users = parse_initial_users(entry->value);
  if (!users) return refuse(*entry, "{}", users.error().message);
  config.initial_users = std::move(*users);
  return {};
}

// Whoever passes for a broker may forward a request in any user's name.
Result<> check_brokers_prove_themselves(const Entries& entries, const BrokerConfig& config) {
  if (!config.zookeeper_connect || !config.authorizer) return {};
  const auto listener =
      std::ranges::find(config.listeners, config.inter_broker_listener_name, &Listener::name);
  if (listener->security.authenticates()) return {};
  if (std::ranges::find(config.super_users, "User:ANONYMOUS") != config.super_users.end()) return {};
  return refuse(
      *find_entry(entries, "authorizer.class.name"),
      "authorizer.class.name is set, but brokers reach each other on listener {}, which asks for no "
      "login, so anyone there could act as any user; set inter.broker.listener.name to one with SASL "
      "or ssl.client.auth=required or, if only brokers can reach it, add User:ANONYMOUS to super.users",
      listener->name);
}

void warn_of_open_listeners(const BrokerConfig& config, Warnings& warnings) {
  for (const Listener& listener : config.listeners) {
    if (listener.security.authenticates()) continue;
    if (!is_loopback(listener.bind.host)) {
      warnings.push_back(fmt::format(
          "listener {} is reachable beyond this machine and asks for no login, so anyone who can connect {}; "
          "bind it to 127.0.0.1, or use SASL_SSL, or SSL with ssl.client.auth=required",
          listener.name,
          config.authorizer ? "acts as User:ANONYMOUS" : "may read, write and delete everything"));
    }
    if (config.zookeeper_connect && is_secured(config) &&
        listener.name == config.inter_broker_listener_name) {
      warnings.push_back(fmt::format(
          "brokers reach each other on listener {}, which asks for no login, so they cannot be told from "
          "anyone else who can connect to it; set inter.broker.listener.name to one with SASL or "
          "ssl.client.auth=required",
          listener.name));
    }
  }
}

void warn_of_gaps(const Entries& entries, const BrokerConfig& config, Warnings& warnings) {
  const auto warn = [&](std::string_view name, bool applies, std::string_view what) {
    const Entry* entry = find_entry(entries, name);
    if (entry != nullptr && applies) warnings.push_back(fmt::format("{}: {} {}", entry->place, name, what));
  };
  for (const char* name : {"super.users", "allow.everyone.if.no.acl.found"}) {
    warn(name, !config.authorizer, "has no effect, as no ACL is enforced without authorizer.class.name");
  }
  warn("authorizer.class.name", config.super_users.empty() && !config.allow_everyone_if_no_acl_found,
       "is set but super.users is not, so nobody could make the first ACL");
  const bool is_member = config.zookeeper_connect.has_value();
  warn("zookeeper.digest", !is_member, "has no effect without zookeeper.connect");
  warn("zookeeper.set.acl", !is_member && !config.zookeeper_set_acl,
       "has no effect without zookeeper.connect");
  warn(
      "zookeeper.connect", (is_secured(config) || config.zookeeper_digest) && !config.zookeeper_set_acl,
      "leads to znodes that anyone who reaches ZooKeeper may read and change, users and ACLs among them; set "
      "zookeeper.digest and zookeeper.set.acl=true");
  const Entry* options = find_entry(entries, "opts");
  if (options != nullptr && options->value.contains("java.security.auth.login.config")) {
    warnings.push_back(fmt::format(
        "{} names a JAAS file, which Millrace does not read; put its KafkaServer module in "
        "listener.name.<listener>.<mechanism>.sasl.jaas.config, and its Client's login in zookeeper.digest",
        options->place));
  }
}

}  // namespace

bool is_secured(const BrokerConfig& config) {
  return config.authorizer || std::ranges::any_of(config.listeners, [](const Listener& listener) {
           return listener.security.protocol() != SecurityProtocol::plaintext;
         });
}

Result<> check_zookeeper_login(const Entries& entries, const BrokerConfig& config) {
  if (!config.zookeeper_set_acl || config.zookeeper_digest) return {};
  return refuse(*find_entry(entries, "zookeeper.set.acl"),
                "zookeeper.set.acl is true, but there is no user to keep the znodes for; remove it, or set "
                "zookeeper.digest=user:password (Millrace has no SASL for ZooKeeper)");
}

Result<> settle_security(const Entries& entries, const Entries& scoped, BrokerConfig& config,
                         Warnings& warnings) {
  MILLRACE_TRY(secure_listeners(entries, scoped, config, warnings));
  MILLRACE_TRY(settle_initial_users(entries, config));
  MILLRACE_TRY(settle_super_users(entries, config, warnings));
  MILLRACE_TRY(check_brokers_prove_themselves(entries, config));
  MILLRACE_TRY(check_zookeeper_login(entries, config));
  warn_of_open_listeners(config, warnings);
  warn_of_gaps(entries, config, warnings);
  return {};
}

}  // namespace millrace::config
