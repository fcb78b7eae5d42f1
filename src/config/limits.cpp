#include "config/limits.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "config/listener_entries.h"
#include "config/rows.h"
#include "config/text.h"

namespace millrace::config {
namespace {

// Numbers with `mark` between them, none above `max`.
std::optional<std::vector<unsigned>> parse_groups(std::string_view text, char mark, int base, unsigned max) {
  std::vector<unsigned> groups;
  for (const char* at = text.begin(); at != text.end();) {
    if (!groups.empty() && *at++ != mark) return std::nullopt;
    const auto [stop, error] = std::from_chars(at, text.end(), groups.emplace_back(), base);
    if (error != std::errc{} || groups.back() > max) return std::nullopt;
    at = stop;
  }
  return groups;
}

// RFC 5952's form, in which peers' addresses come. Java writes all eight groups out.
std::optional<std::string> spell_ipv6(std::string_view text) {
  constexpr size_t kGroups = 8;
  const size_t gap = text.find("::");
  auto groups = parse_groups(text.substr(0, gap), ':', 16, UINT16_MAX);
  if (groups && gap != std::string_view::npos) {
    const auto tail = parse_groups(text.substr(gap + 2), ':', 16, UINT16_MAX);
    if (!tail || groups->size() + tail->size() >= kGroups) return std::nullopt;
    groups->resize(kGroups - tail->size());
    groups->insert(groups->end(), tail->begin(), tail->end());
  }
  if (!groups || groups->size() != kGroups) return std::nullopt;
  for (size_t zeros = kGroups; zeros > 1; --zeros) {
    const auto run = std::ranges::search_n(*groups, static_cast<ptrdiff_t>(zeros), 0U);
    if (run.empty()) continue;
    return fmt::format("{:x}::{:x}", fmt::join(groups->begin(), run.begin(), ":"),
                       fmt::join(run.end(), groups->end(), ":"));
  }
  return fmt::format("{:x}", fmt::join(*groups, ":"));
}

std::optional<std::string> spell_address(std::string_view text) {
  if (text.size() > 2 && text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.contains(':')) return spell_ipv6(text);
  const auto bytes = parse_groups(text, '.', 10, UINT8_MAX);
  if (!bytes || bytes->size() != 4) return std::nullopt;
  return fmt::to_string(fmt::join(*bytes, "."));
}

Result<> add_override(const Entry& entry, std::string_view item, BrokerConfig& config) {
  const size_t colon = item.rfind(':');
  const std::string_view host = trim(item.substr(0, colon));
  const auto count =
      colon == std::string_view::npos ? std::nullopt : parse_integer(trim(item.substr(colon + 1)));
  const bool is_local = lowercase(host) == "localhost";
  const auto address = spell_address(is_local ? "127.0.0.1" : host);
  if (!address || !count || *count < 0 || *count > INT32_MAX) {
    return refuse(
        entry,
        "each of max.connections.per.ip.overrides must be address:count, with an IP address and not "
        "a host's name, not {}",
        in_quotes(item));
  }
  config.max_connections_per_ip_overrides[*address] = static_cast<int32_t>(*count);
  if (is_local) config.max_connections_per_ip_overrides["::1"] = static_cast<int32_t>(*count);
  return {};
}

// Kafka takes 0 for no limit too.
void store_request_memory(BrokerConfig& config, const Value& value) {
  config.queued_max_request_bytes = value.number == 0 ? -1 : value.number;
}

}  // namespace

std::vector<Setting> rows::limit_rows() {
  using B = BrokerConfig;
  Setting connections =
      broker("max.connections", int32(0), "2147483647",
             "The most connections in all. With a listener's prefix, the most on that listener.",
             store<&B::max_connections>);
  connections.reach = Reach::listener;
  return blank_is_unset({
      connections,
      broker("max.connections.per.ip", int32(0), "2147483647", "The most connections from one address.",
             store<&B::max_connections_per_ip>),
      broker("max.connections.per.ip.overrides", list("a list of address:count"), kNone,
             "Other limits for single IP addresses, or for localhost. No other name is looked up."),
      broker("connections.max.login.ms", int32(1), "10000",
             "How long a new connection has for its TLS handshake and login together. Millrace's own.",
             store<&B::connections_max_login_ms>),
      broker("connections.max.stall.ms", int32(1), "30000",
             "How long a request that has begun to arrive, or a reply that is not read, may stall before its "
             "connection is closed. Millrace's own.",
             store<&B::connections_max_stall_ms>),
      broker("queued.max.request.bytes", int64(-1), "-1",
             "The most memory for all requests and replies together; -1 lets the broker choose.",
             store_request_memory),
      broker("max.partitions", int32(1), "200000", "The most partitions in the cluster. Millrace's own.",
             store<&B::max_partitions>),
      broker("max.groups", int32(1), "100000", "The most groups that one broker coordinates. Millrace's own.",
             store<&B::max_groups>),
      broker("max.transactional.ids", int32(1), "100000",
             "The most transactional ids that one broker coordinates. Millrace's own.",
             store<&B::max_transactional_ids>),
      broker("max.producer.ids.per.partition", int32(1), "100000",
             "The most idempotent producers that one partition remembers. Millrace's own.",
             store<&B::max_producer_ids_per_partition>),
      broker("quota.window.num", int32(1), "11", "How many windows a client's use is measured over.",
             store<&B::quota_window_num>),
      broker("quota.window.size.seconds", int32(1), "1", "The length of one such window.",
             store<&B::quota_window_size_seconds>),
  });
}

Result<> settle_connection_limits(const Entries& entries, const Entries& scoped, BrokerConfig& config) {
  for (Listener& listener : config.listeners) {
    if (const Entry* own = find_entry(scoped, listener_prefix(listener) + "max.connections")) {
      listener.max_connections = static_cast<int32_t>(*parse_integer(own->value));
    }
  }
  if (const Entry* overrides = find_entry(entries, "max.connections.per.ip.overrides")) {
    for (const std::string_view item : split_list(overrides->value)) {
      MILLRACE_TRY(add_override(*overrides, item, config));
    }
  }
  if (config.max_connections_per_ip > 0 || !config.max_connections_per_ip_overrides.empty()) return {};
  return refuse(*find_entry(entries, "max.connections.per.ip"),
                "max.connections.per.ip is 0, so nobody could connect; raise it, or name the addresses that "
                "may in max.connections.per.ip.overrides");
}

}  // namespace millrace::config
