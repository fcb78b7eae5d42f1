#include "metadata/zookeeper/address.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <vector>

#include <fmt/format.h>

namespace millrace::metadata::zookeeper {
namespace {

constexpr uint16_t kDefaultPort = 2181;
constexpr size_t kMaxChrootBytes = 255;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

bool is_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

// The library takes an IPv6 address without brackets: the port is what follows the last colon.
std::optional<std::string> parse_host(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  const bool bracketed = text.starts_with('[');
  const size_t end = text.find(bracketed ? ']' : ':');
  if (bracketed && end == std::string_view::npos) return std::nullopt;
  const std::string_view host = bracketed ? text.substr(1, end - 1) : text.substr(0, end);
  const std::string_view rest = text.substr(host.size() + (bracketed ? 2 : 0));
  uint16_t port = kDefaultPort;
  if (!rest.empty()) {
    const auto [stop, error] = std::from_chars(rest.data() + 1, rest.data() + rest.size(), port);
    if (rest.front() != ':' || error != std::errc() || stop != rest.data() + rest.size()) return std::nullopt;
  }
  if (!is_word(host) || port == 0) return std::nullopt;
  return fmt::format("{}:{}", host, port);
}

bool is_chroot(std::string_view path) {
  const auto is_name = [](std::string_view name) { return is_word(name) && name != "." && name != ".."; };
  if (path.empty()) return true;
  const auto names = split(path.substr(1), '/');
  return path.size() <= kMaxChrootBytes && names.front() != "zookeeper" &&
         std::ranges::all_of(names, is_name);
}

}  // namespace

Result<Address> parse_address(std::string_view connect) {
  const size_t slash = std::min(connect.find('/'), connect.size());
  std::vector<std::string> hosts;
  for (const std::string_view text : split(connect.substr(0, slash), ',')) {
    auto host = parse_host(text);
    if (!host) {
      return fail(Errc::invalid_config, "'{}' in the ZooKeeper address '{}' is not host:port", text, connect);
    }
    hosts.push_back(std::move(*host));
  }
  std::string_view chroot = connect.substr(slash);
  if (chroot.ends_with('/')) chroot.remove_suffix(1);
  if (!is_chroot(chroot)) {
    return fail(
        Errc::invalid_config,
        "'{}' is not a usable ZooKeeper chroot: give up to {} printable ASCII characters, as in /apps/events",
        chroot, kMaxChrootBytes);
  }
  return Address{fmt::format("{}", fmt::join(hosts, ",")), fmt::format("{}/millrace", chroot)};
}

}  // namespace millrace::metadata::zookeeper
