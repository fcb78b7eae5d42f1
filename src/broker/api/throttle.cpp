#include "broker/api/throttle.h"

#include <algorithm>

#include "broker/api/request.h"
#include "metadata/access.h"
#include "security/meters.h"

namespace millrace::broker {

// The quotas that hold for one connection, as long as the first three stay the same.
struct Allowance {
  struct Share {
    double per_second = 0;
    std::shared_ptr<security::Meter> meter;  // Null: no limit.
  };

  std::shared_ptr<const metadata::Access> access;
  std::string principal;
  std::string client_id;
  std::array<Share, security::kQuotaKeys.size()> shares;
};

namespace {

using security::Naming;
using security::QuotaKind;
using Seconds = std::chrono::duration<double>;

io::Duration window_of(const config::BrokerConfig& config) {
  return std::chrono::seconds(config.quota_window_size_seconds);
}

io::Duration credit_of(const config::BrokerConfig& config) {
  return window_of(config) * std::max(config.quota_window_num - 1, 1);
}

// The most specific quota wins, and the user counts for more than the client id. A default gives each user or
// client id a meter of its own; those that a quota leaves out share one.
Allowance::Share share_of(const Request& request, QuotaKind kind) {
  const std::string_view principal = request.client.principal;
  const std::string_view user = principal.substr(principal.find(':') + 1);
  const std::string_view client = request.client_id;
  constexpr std::array kOrder{Naming::named, Naming::by_default, Naming::absent};
  for (const Naming of_user : kOrder) {
    for (const Naming of_client : kOrder) {
      const metadata::QuotaPtr* quota =
          request.shard.image()->access()->quotas.find({of_user, of_user == Naming::named ? user : "",
                                                        of_client, of_client == Naming::named ? client : ""});
      if (quota == nullptr) continue;
      const std::optional<double>& limit = (*quota)->limits[std::to_underlying(kind)];
      if (!limit) continue;
      security::QuotaEntity sharers;
      if (of_user != Naming::absent) sharers = {Naming::named, std::string(user)};
      if (of_client != Naming::absent)
        sharers = {sharers.user_naming, sharers.user, Naming::named, std::string(client)};
      Node& node = request.node();
      return {kind == QuotaKind::request_time ? *limit / 100 : *limit,
              node.meters->find({kind, std::move(sharers), *limit}, node.runtime.clock.now(),
                                credit_of(node.config))};
    }
  }
  return {};
}

const Allowance::Share& current_share(Request& request, QuotaKind kind) {
  std::shared_ptr<Allowance>& allowance = request.client.allowance;
  const auto& access = request.shard.image()->access();
  if (!allowance || allowance->access != access || allowance->client_id != request.client_id ||
      allowance->principal != request.client.principal) {
    allowance = std::make_shared<Allowance>(
        access, request.client.principal, request.client_id,
        std::array{share_of(request, QuotaKind::produce_bytes), share_of(request, QuotaKind::fetch_bytes),
                   share_of(request, QuotaKind::request_time)});
  }
  return allowance->shares[std::to_underlying(kind)];
}

// Returns the wait for this kind alone.
io::Millis charge(Request& request, QuotaKind kind, double amount,
                  io::Duration longest = io::Duration::max()) {
  constexpr double kDearest = 1e9;  // Seconds that still fit a Duration.
  const Allowance::Share& share = current_share(request, kind);
  if (!share.meter) return {};
  const auto cost =
      std::chrono::duration_cast<io::Duration>(Seconds(std::min(amount / share.per_second, kDearest)));
  const io::Duration wait =
      share.meter->charge(request.node().runtime.clock.now(), cost, credit_of(request.config()));
  const auto owed = std::chrono::floor<io::Millis>(std::min(wait, longest));
  request.throttle = std::max(request.throttle, owed);
  return owed;
}

}  // namespace

bool is_metered(const Request& request) {
  return !request.shard.image()->access()->quotas.empty() && !request.from_broker;
}

void charge_produced(Request& request, size_t bytes) {
  charge(request, QuotaKind::produce_bytes, static_cast<double>(bytes));
}

void charge_fetched(Request& request, size_t bytes) {
  charge(request, QuotaKind::fetch_bytes, static_cast<double>(bytes));
}

// One slow request, as in a pause of the machine, costs its client no more than a window's wait at a time.
void charge_time(Request& request, io::Duration spent) {
  charge(request, QuotaKind::request_time, Seconds(spent).count(), window_of(request.config()));
}

int32_t most_to_fetch(Request& request) {
  if (charge(request, QuotaKind::fetch_bytes, 0) > io::Millis()) return 0;
  const Allowance::Share& share = current_share(request, QuotaKind::fetch_bytes);
  const double most = share.per_second * Seconds(credit_of(request.config())).count();
  return share.meter && most < INT32_MAX ? std::max(static_cast<int32_t>(most), 1) : INT32_MAX;
}

}  // namespace millrace::broker
