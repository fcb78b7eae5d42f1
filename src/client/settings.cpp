#include "client/settings.h"

#include <algorithm>

#include "base/check.h"
#include "client/settings_table.h"
#include "config/properties.h"
#include "config/text.h"
#include "io/real/process.h"

namespace millrace {

Settings read_settings(const std::string& path) {
  constexpr size_t kLargestFile = 1024 * 1024;
  const auto refuse = [](const Error& error) {
    return ClientError(ClientError::Kind::invalid, log::printable(error.message));
  };
  const auto text = io::read_text(path, kLargestFile);
  if (!text) throw refuse(text.error());
  const auto properties = config::parse_properties(path, *text);
  if (!properties) throw refuse(properties.error());
  Settings settings;
  for (const config::Property& property : *properties)
    settings[config::lowercase(property.key)] = property.value;
  return settings;
}

}  // namespace millrace

namespace millrace::client {
namespace {

constexpr uint16_t kDefaultPort = 9092;

// HOST, HOST:PORT or [IPv6]:PORT, perhaps after a listener's name and "://".
std::optional<io::Address> parse_address(std::string_view text) {
  if (const size_t scheme = text.find("://"); scheme != std::string_view::npos)
    text.remove_prefix(scheme + 3);
  std::optional<int64_t> port = kDefaultPort;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
    port = config::parse_integer(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  if (bracketed) text = text.substr(1, text.size() - 2);
  if (text.empty() || text.contains(' ') || (!bracketed && text.contains(':'))) return std::nullopt;
  if (!port || *port < 1 || *port > UINT16_MAX) return std::nullopt;
  return io::Address{std::string(text), static_cast<uint16_t>(*port)};
}

ClientError unknown_setting(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Setting& setting : settings_table()) names.push_back(setting.name);
  return failure(Kind::invalid, "{} is not a setting of this client{}", config::in_quotes(name),
                 config::did_you_mean(config::nearest(name, names)))
      .error();
}

}  // namespace

Outcome<ClientSettings> ClientSettings::parse(const Settings& given) {
  // A file's lines of PEM that are not joined become names, and those of a key must not be quoted as unknown.
  if (std::ranges::any_of(given, [](const auto& entry) { return entry.first.starts_with("-----"); }))
    return failure(Kind::invalid,
                   "PEM in a properties file needs a backslash at the end of each line but its last");
  ClientSettings parsed;
  parsed.given_ = given;
  for (const Setting& setting : settings_table()) {
    const auto found = given.find(std::string(setting.name));
    const std::string_view text = found == given.end() ? setting.default_value : found->second;
    if (!setting.is_secret && text.contains("-----BEGIN"))
      return failure(Kind::invalid, "{} must not hold PEM itself; name a file", setting.name);
    const auto value =
        setting.is_secret ? config::Value{std::string(text)} : config::parse_value(setting.domain, text);
    if (!value) {
      return failure(Kind::invalid, "{} must be {}, not {}", setting.name,
                     config::allowed_values(setting.domain), config::in_quotes(text));
    }
    parsed.values_[setting.name] = *value;
  }
  for (const auto& [name, text] : given) {
    if (!parsed.values_.contains(name)) return failure(unknown_setting(name));
  }
  for (const std::string_view item : config::split_list(parsed.text("bootstrap.servers"))) {
    const auto address = parse_address(item);
    if (!address) {
      return failure(Kind::invalid, "bootstrap.servers: {} is not HOST:PORT", config::in_quotes(item));
    }
    parsed.bootstrap_servers_.push_back(*address);
  }
  if (parsed.bootstrap_servers_.empty()) return failure(Kind::invalid, "bootstrap.servers names no broker");
  Outcome<Protection> protection = Protection::from(parsed);
  if (!protection) return failure(protection.error());
  parsed.protection_ = std::move(*protection);
  return parsed;
}

const config::Value& ClientSettings::value(std::string_view name) const {
  const auto found = values_.find(name);
  MILLRACE_CHECK(found != values_.end());
  return found->second;
}

std::string settings_page() {
  std::string page = "| Setting | For | Default | Meaning |\n|---|---|---|---|\n";
  for (const Setting& setting : settings_table()) {
    const std::string fallback =
        setting.default_value.empty() ? "" : fmt::format("`{}`", setting.default_value);
    page += fmt::format("| `{}` | {} | {} | {} |\n", setting.name, setting.used_by, fallback, setting.help);
  }
  return page;
}

}  // namespace millrace::client
