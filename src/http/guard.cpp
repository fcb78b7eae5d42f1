#include "http/guard.h"

#include "config/http.h"
#include "config/text.h"
#include "security/scram_text.h"

namespace millrace::http {
namespace {

// Without port and brackets. Empty if more than a port follows.
std::string host_in(std::string_view authority) {
  const size_t colon = authority.rfind(':');
  if (colon != std::string_view::npos && !authority.ends_with(']')) {
    if (authority.find_first_not_of("0123456789", colon + 1) != std::string_view::npos) return "";
    authority = authority.substr(0, colon);
  }
  if (authority.starts_with('[') && authority.ends_with(']'))
    authority = authority.substr(1, authority.size() - 2);
  return config::lowercase(authority);
}

// A link from elsewhere may open the console's page, which holds no data and changes nothing.
bool opens_page(const Request& request) {
  return request.method == "GET" && request.path == "/" && request.header("sec-fetch-dest") == "document";
}

bool is_cross_site(const Request& request) {
  const std::string_view site = request.header("sec-fetch-site").value_or("none");
  if (site != "none" && site != "same-origin" && !opens_page(request)) return true;
  const auto origin = request.header("origin");
  if (!origin) return false;
  // Either scheme will do, since a proxy may have taken the TLS off.
  const std::string host = config::lowercase(request.header("host").value_or(""));
  const std::string from = config::lowercase(*origin);
  return from != "http://" + host && from != "https://" + host;
}

}  // namespace

Guard::Guard(const config::BrokerConfig& config, std::string_view host_name) {
  const auto add = [this](std::string_view host) { hosts_.insert(config::lowercase(host)); };
  add(host_name);
  if (config.http) add(config.http->bind.host);
  for (const config::Listener& listener : config.listeners) {
    add(listener.bind.host);
    if (listener.advertised) add(listener.advertised->host);
  }
  for (const std::string& host : config.http_hosts) {
    add(host);
    add(host_in(host));
  }
  hosts_.erase("");
}

Expected<> Guard::check(const Request& request, const Peer& peer) const {
  // A page whose own name is made to lead here counts as the same site, but it still sends that name.
  if (const auto authority = request.header("host")) {
    const std::string host = host_in(*authority);
    if (!config::is_loopback(host) && host != peer.reached && !hosts_.contains(host)) {
      return refuse(Status::forbidden, "FOREIGN_HOST",
                    "this broker does not go by the name {}; add it to http.hosts",
                    config::in_quotes(*authority));
    }
  }
  if (is_cross_site(request))
    return refuse(Status::forbidden, "CROSS_SITE", "requests from other sites are refused");
  // No form can send this type, and no script of another site without leave, which is never given.
  const std::string_view type = request.header("content-type").value_or("");
  if (request.method == "POST" &&
      config::lowercase(config::trim(type.substr(0, type.find(';')))) != "application/json")
    return refuse(Status::unsupported_media_type, "NOT_JSON", "a POST needs Content-Type: application/json");
  return {};
}

std::optional<Credentials> parse_basic(std::string_view authorization) {
  constexpr std::string_view kScheme = "basic ";
  if (config::lowercase(authorization.substr(0, kScheme.size())) != kScheme) return std::nullopt;
  const auto decoded = security::scram::from_base64(config::trim(authorization.substr(kScheme.size())));
  const std::string_view pair = decoded ? as_text(*decoded) : "";
  const size_t colon = pair.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  return Credentials{std::string(pair.substr(0, colon)), std::string(pair.substr(colon + 1))};
}

std::optional<std::string_view> cookie_of(const Request& request, std::string_view name) {
  for (const std::string_view cookie : config::split_list(request.header("cookie").value_or(""), ';')) {
    if (cookie.starts_with(name) && cookie.substr(name.size()).starts_with('='))
      return cookie.substr(name.size() + 1);
  }
  return std::nullopt;
}

}  // namespace millrace::http
