#include "config/http.h"

#include <algorithm>

#include "config/text.h"
#include "config/value.h"

namespace millrace::config {
namespace {

// `text` is in lower case.
std::optional<HttpListener> parse_listener(std::string_view text) {
  HttpListener http;
  if (text.starts_with("https://")) http.tls.emplace();
  if (http.tls || text.starts_with("http://")) text.remove_prefix(text.find('/') + 2);
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const std::string_view punctuation = bracketed ? ":.%_-" : "._-";
  const auto belongs = [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
           punctuation.contains(letter);
  };
  const int64_t port = parse_integer(text.substr(colon + 1)).value_or(-1);
  if (port < 0 || port > UINT16_MAX || !std::ranges::all_of(host, belongs)) return std::nullopt;
  http.bind = {std::string(host), static_cast<uint16_t>(port)};
  return http;
}

// While any listener asks for a login, the choice is one that does, so that it is no way round that login.
const Listener& default_listener(const BrokerConfig& config) {
  const auto rank = [&](const Listener& listener) {
    const ListenerSecurity& security = listener.security;
    const int kind = !security.authenticates() ? 3 : !wants_certificate(security) ? 0 : security.sasl ? 2 : 1;
    // Where nothing is guarded, the brokers' own listener is the one that they are sure to reach.
    const bool is_open = !security.authenticates() && !config.authorizer;
    const bool for_brokers = listener.name == config.inter_broker_listener_name;
    return std::pair(kind, for_brokers != is_open);
  };
  return *std::ranges::min_element(config.listeners, {}, rank);
}

void warn_of_exposure(const Entry& entry, const BrokerConfig& config, Warnings& warnings) {
  if (is_loopback(config.http->bind.host)) return;
  const Listener& obeyed = obeyed_listener(config);
  if (!obeyed.security.authenticates()) {
    warnings.push_back(fmt::format(
        "{}: http.listener is reachable beyond this machine and asks for no login, as listener {} asks for "
        "none, so anyone who can connect {}; bind it to 127.0.0.1, or use a listener with SASL",
        entry.place, obeyed.name,
        config.authorizer ? "acts as User:ANONYMOUS" : "may read and write every topic"));
  } else if (!config.http->tls && !wants_certificate(obeyed.security)) {
    warnings.push_back(
        fmt::format("{}: http.listener takes passwords from beyond this machine without TLS; begin it with "
                    "https://, or bind it to 127.0.0.1",
                    entry.place));
  }
}

void warn_of_unused(const Entries& entries, Warnings& warnings) {
  for (const char* name : {"http.hosts", "http.kafka.listener"}) {
    if (const Entry* entry = find_entry(entries, name))
      warnings.push_back(fmt::format("{}: {} has no effect, as http.listener is off", entry->place, name));
  }
}

}  // namespace

bool is_loopback(std::string_view host) {
  const bool is_number = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return lowercase(host) == "localhost" || host == "::1" || (is_number && host.starts_with("127."));
}

const Listener& obeyed_listener(const BrokerConfig& config) {
  return *std::ranges::find(config.listeners, config.http->kafka_listener, &Listener::name);
}

Result<> settle_http(const Entries& entries, BrokerConfig& config, Warnings& warnings) {
  const auto given = entries.find("http.listener");
  const Entry entry = given != entries.end() ? given->second : Entry{config.http_listener, "the default"};
  if (lowercase(entry.value) == "off") {
    warn_of_unused(entries, warnings);
    return {};
  }
  std::optional<HttpListener> http = parse_listener(lowercase(entry.value));
  if (!http) {
    return refuse(entry,
                  "http.listener must be host:port, https://host:port or off, with a port from 0 to 65535 "
                  "and an IPv6 host in brackets, not {}",
                  in_quotes(entry.value));
  }
  http->is_default = given == entries.end();
  const auto shares_port = [&](const Listener& listener) {
    return http->bind.port != 0 && listener.bind.port == http->bind.port &&
           (http->is_default || listener.bind.host == http->bind.host);
  };
  if (const auto rival = std::ranges::find_if(config.listeners, shares_port);
      rival != config.listeners.end()) {
    const std::string clash =
        fmt::format("listener {} has the port of http.listener, {}", rival->name, http->bind.port);
    if (!http->is_default) return refuse(entry, "{}; give each its own", clash);
    warnings.push_back(clash + ", so HTTP is not served; set http.listener to another, or to off");
    return {};
  }
  http->kafka_listener = default_listener(config).name;
  if (const Entry* named = find_entry(entries, "http.kafka.listener")) {
    http->kafka_listener = uppercase(named->value);
    if (std::ranges::count(config.listeners, http->kafka_listener, &Listener::name) == 0) {
      return refuse(*named, "http.kafka.listener is {}, which is not in listeners; add it there or remove it",
                    in_quotes(named->value));
    }
  }
  config.http = std::move(http);
  warn_of_exposure(entry, config, warnings);
  return {};
}

}  // namespace millrace::config
