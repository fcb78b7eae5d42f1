#include "config/listeners.h"

#include <algorithm>
#include <array>
#include <utility>

#include "config/kraft.h"
#include "config/table.h"
#include "config/text.h"

namespace millrace::config {
namespace {

struct Endpoint {
  std::string name;
  io::Address address;
};

bool is_word(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(lowercase(text), [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
           punctuation.contains(letter);
  });
}

// In the order of SecurityProtocol.
constexpr std::array<std::string_view, 4> kProtocols{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"};

bool is_protocol(std::string_view name) { return std::ranges::find(kProtocols, name) != kProtocols.end(); }

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  const size_t scheme = text.find("://");
  const size_t colon = text.rfind(':');
  if (scheme == 0 || scheme == std::string_view::npos || colon == scheme) return std::nullopt;
  const std::string_view name = text.substr(0, scheme);
  std::string_view host = text.substr(scheme + 3, colon - scheme - 3);
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto port = parse_integer(text.substr(colon + 1));
  if (!port || *port < 0 || *port > UINT16_MAX) return std::nullopt;
  if (!is_word(name, "_-") || !is_word(host, bracketed ? ":.%_-" : "._-")) return std::nullopt;
  return Endpoint{uppercase(name), {std::string(host), static_cast<uint16_t>(*port)}};
}

// Leaves out the controller's.
Result<std::vector<Endpoint>> parse_endpoints(std::string_view setting, const Entry& entry,
                                              const std::set<std::string>& controllers) {
  std::vector<Endpoint> endpoints;
  std::set<std::string> names;
  for (const std::string_view item : split_list(entry.value)) {
    auto endpoint = parse_endpoint(item);
    if (!endpoint) {
      return refuse(entry,
                    "each of {} must be NAME://host:port, with a port from 0 to 65535 and an IPv6 host in "
                    "brackets, not {}",
                    setting, in_quotes(item));
    }
    if (!names.insert(endpoint->name).second) {
      return refuse(entry, "{} has {} twice; give each listener its own name", setting, endpoint->name);
    }
    if (!controllers.contains(endpoint->name)) endpoints.push_back(std::move(*endpoint));
  }
  return endpoints;
}

Result<Settings> parse_protocol_map(const Entries& entries) {
  Settings protocols;
  const Entry* entry = find_entry(entries, "listener.security.protocol.map");
  if (entry == nullptr) return protocols;
  for (const std::string_view item : split_list(entry->value)) {
    const size_t colon = item.find(':');
    const std::string protocol =
        colon == std::string_view::npos ? "" : uppercase(trim(item.substr(colon + 1)));
    if (!is_protocol(protocol)) {
      return refuse(*entry,
                    "each of listener.security.protocol.map must be NAME:PROTOCOL, with PLAINTEXT, SSL, "
                    "SASL_PLAINTEXT or SASL_SSL, not {}",
                    in_quotes(item));
    }
    const auto [known, added] = protocols.try_emplace(uppercase(trim(item.substr(0, colon))), protocol);
    if (!added && known->second != protocol) {
      return refuse(*entry, "listener.security.protocol.map gives {} two protocols", in_quotes(known->first));
    }
  }
  return protocols;
}

// Marks what the listener has; secure_listeners() fills that in.
Result<ListenerSecurity> security_of(const Entry& entry, const std::string& name, const Settings& protocols) {
  const auto mapped = protocols.find(name);
  const std::string& protocol = mapped == protocols.end() ? name : mapped->second;
  if (!is_protocol(protocol)) {
    return refuse(entry,
                  "listener {0} has no protocol; add {0}:PLAINTEXT, {0}:SSL, {0}:SASL_PLAINTEXT or "
                  "{0}:SASL_SSL to listener.security.protocol.map",
                  name);
  }
  ListenerSecurity security;
  if (protocol.ends_with("SSL")) security.tls.emplace();
  if (protocol.starts_with("SASL")) security.sasl = SaslSettings{};
  return security;
}

Result<> advertise(const Entry& entry, const std::set<std::string>& controllers,
                   std::vector<Listener>& listeners) {
  MILLRACE_TRY_VALUE(endpoints, parse_endpoints("advertised.listeners", entry, controllers));
  for (Endpoint& endpoint : endpoints) {
    const auto listener = std::ranges::find(listeners, endpoint.name, &Listener::name);
    if (listener == listeners.end()) {
      return refuse(entry,
                    "advertised.listeners has {}, which is not in listeners; add it there or remove it",
                    endpoint.name);
    }
    if (endpoint.address.host == "0.0.0.0" || endpoint.address.host == "::") {
      return refuse(entry,
                    "advertised.listeners has {}, which no client can connect to; name a host, or leave {} "
                    "out to advertise the address that each client reached",
                    endpoint.address.to_string(), endpoint.name);
    }
    listener->advertised = std::move(endpoint.address);
  }
  return {};
}

}  // namespace

Result<std::vector<Listener>> resolve_listeners(const Entries& entries) {
  const auto given = entries.find("listeners");
  const Entry entry =
      given != entries.end()
          ? given->second
          : Entry{*find_setting(broker_settings(), "listeners")->default_value, "the default"};
  const auto controllers = controller_listener_names(entries);
  MILLRACE_TRY_VALUE(protocols, parse_protocol_map(entries));
  MILLRACE_TRY_VALUE(endpoints, parse_endpoints("listeners", entry, controllers));
  if (endpoints.empty()) {
    return refuse(entry, "listeners has none for clients; add one such as PLAINTEXT://127.0.0.1:9092");
  }
  std::vector<Listener> listeners;
  for (Endpoint& endpoint : endpoints) {
    MILLRACE_TRY_VALUE(security, security_of(entry, endpoint.name, protocols));
    if (endpoint.address.port != 0 &&
        std::ranges::find(listeners, endpoint.address, &Listener::bind) != listeners.end()) {
      return refuse(entry, "listeners has {} twice; give each listener its own port",
                    endpoint.address.to_string());
    }
    listeners.push_back({std::move(endpoint.name), std::move(endpoint.address), {}, std::move(security)});
  }
  if (const Entry* advertised = find_entry(entries, "advertised.listeners")) {
    MILLRACE_TRY(advertise(*advertised, controllers, listeners));
  }
  return listeners;
}

Result<std::string> choose_inter_broker_listener(const Entries& entries,
                                                 const std::vector<Listener>& listeners) {
  const Entry* named = find_entry(entries, "inter.broker.listener.name");
  const Entry* protocol = find_entry(entries, "security.inter.broker.protocol");
  const std::string wanted = protocol != nullptr ? uppercase(protocol->value) : "PLAINTEXT";
  const auto fits = [&](const Listener& listener) {
    return protocol == nullptr || kProtocols[std::to_underlying(listener.security.protocol())] == wanted;
  };
  auto chosen =
      std::ranges::find(listeners, named != nullptr ? uppercase(named->value) : wanted, &Listener::name);
  if (named != nullptr && chosen == listeners.end()) {
    return refuse(*named,
                  "inter.broker.listener.name is {}, which is not in listeners; add it there or remove it",
                  in_quotes(named->value));
  }
  if (named != nullptr && !fits(*chosen)) {
    return refuse(*protocol,
                  "security.inter.broker.protocol is {}, but inter.broker.listener.name is {}, which uses "
                  "another; remove one of them",
                  wanted, chosen->name);
  }
  if (chosen == listeners.end() || !fits(*chosen)) chosen = std::ranges::find_if(listeners, fits);
  if (chosen != listeners.end()) return chosen->name;
  return refuse(
      *protocol,
      "security.inter.broker.protocol is {}, which no listener uses; remove it or add such a listener",
      wanted);
}

}  // namespace millrace::config
