#include "replication/throttles.h"

#include <algorithm>
#include <set>

#include "config/layers.h"
#include "config/text.h"
#include "replication/partition.h"
#include "replication/topic_settings.h"

namespace millrace::replication {
namespace {

constexpr io::Millis kLongestWait{500};
// The time that a transfer itself takes counts toward its price, up to this.
constexpr io::Millis kCredit{250};
constexpr std::chrono::seconds kLongestExemptDebt{11};  // Kafka's window.
constexpr std::chrono::duration<double> kLongestDebt = std::chrono::days(365);

// One of a topic's two lists of throttled replicas, as far as it names this broker.
class Listed {
 public:
  Listed(const metadata::Topic& topic, const std::string& setting, BrokerId self) {
    const auto found = topic.configs.find(setting);
    if (found == topic.configs.end()) return;
    for (const std::string_view item : config::split_list(found->second)) {
      const size_t colon = item.find(':');
      all_ |= item == "*";
      if (colon != std::string_view::npos && config::parse_integer(item.substr(colon + 1)) == self.value)
        partitions_.insert(config::parse_integer(item.substr(0, colon)).value_or(-1));
    }
  }

  bool has(int32_t index) const { return all_ || partitions_.contains(index); }

 private:
  bool all_ = false;
  std::set<int64_t> partitions_;
};

// The high watermark waits for those that are about to join too, so holding them back would hold up
// producers.
bool counts_as_in_sync(const Leadership& leadership, BrokerId id) {
  const auto found = std::ranges::find(leadership.followers(), id, &Leadership::Follower::id);
  return leadership.in_isr(id) ||
         (found != leadership.followers().end() && (found->may_join || found->closing_in));
}

// What producers have added meanwhile is free. Otherwise a partition that is written faster than the limit
// could never be moved.
uint64_t backlog_bytes(const Throttles::Transfer& transfer, int64_t& least_lag) {
  const int64_t offsets = transfer.to - transfer.from;
  if (offsets <= 0) return transfer.bytes;
  const int64_t lag = std::max<int64_t>(transfer.goal - transfer.to, 0);
  const int64_t gained = std::clamp<int64_t>(least_lag - lag, 0, offsets);
  least_lag = std::min(least_lag, lag);
  return static_cast<uint64_t>(static_cast<double>(transfer.bytes) * static_cast<double>(gained) /
                               static_cast<double>(offsets));
}

}  // namespace

void ByteMeter::set_rate(int64_t rate) {
  if (rate_.exchange(rate) != rate) paid_at_ = io::Instant::min();
}

io::Duration ByteMeter::wait(io::Instant now) const {
  if (rate_ == 0) return kLongestWait;
  const io::Instant paid_at = paid_at_;
  return limits() && paid_at > now ? std::min<io::Duration>(paid_at - now, kLongestWait) : io::Duration();
}

void ByteMeter::charge_exempt(io::Instant now, uint64_t bytes) { add(now, bytes, now + kLongestExemptDebt); }

void ByteMeter::add(io::Instant now, uint64_t bytes, io::Instant latest) {
  total_bytes_ += bytes;
  const int64_t rate = rate_;
  if (rate == kNoLimit || rate == 0) return;
  const std::chrono::duration<double> seconds(static_cast<double>(bytes) / static_cast<double>(rate));
  const auto price = std::chrono::duration_cast<io::Duration>(std::min(seconds, kLongestDebt));
  for (io::Instant before = paid_at_; before < latest;) {
    const io::Instant after = std::min(std::max(before, now - kCredit) + price, latest);
    if (paid_at_.compare_exchange_weak(before, after)) return;
  }
}

void Throttles::on_image(const metadata::Image& before, const metadata::Image& after,
                         const std::function<bool(const metadata::Topic&, int32_t)>& holds) {
  if (!std::exchange(has_rates_, true) || topic_defaults_differ(before, after)) set_rates(after);
  for (const metadata::TopicChange& change : metadata::changed_topics(before, after)) {
    if (change.after) {
      set_rules(*change.after, holds);
    } else {
      rules_.erase(rules_.lower_bound({change.before->id, 0}),
                   rules_.upper_bound({change.before->id, INT32_MAX}));
    }
  }
}

void Throttles::set_rates(const metadata::Image& image) {
  const config::DynamicLayers dynamic{image.cluster_configs(), image.broker_configs(config_.node_id)};
  const auto rate_of = [&](std::string_view name) {
    const config::Setting* setting = config::find_setting(config::broker_settings(), name);
    const int64_t rate = config::broker_values({setting, 1}, config_, dynamic).front().value.number;
    return rate < 0 ? ByteMeter::kNoLimit : rate;
  };
  meters_->leader.set_rate(rate_of("leader.replication.throttled.rate"));
  meters_->follower.set_rate(rate_of("follower.replication.throttled.rate"));
  meters_->between_disks.set_rate(rate_of("replica.alter.log.dirs.io.max.bytes.per.second"));
  const int64_t move_rate = rate_of("replica.move.max.bytes.per.second");
  meters_->move_sent.set_rate(move_rate);
  meters_->move_fetched.set_rate(move_rate);
}

void Throttles::set_rules(const metadata::Topic& topic,
                          const std::function<bool(const metadata::Topic&, int32_t)>& holds) {
  const BrokerId self = config_.node_id;
  const Listed leaders(topic, "leader.replication.throttled.replicas", self);
  const Listed followers(topic, "follower.replication.throttled.replicas", self);
  for (int32_t index = 0; const metadata::Partition* state = topic.find_partition(index); ++index) {
    const bool applies = leaders.has(index) || followers.has(index) || !state->adding.empty();
    if (!applies || !holds(topic, index)) {
      rules_.erase({topic.id, index});
      continue;
    }
    Rule& rule = rules_[{topic.id, index}];
    rule.listed_as_leader = leaders.has(index);
    rule.listed_as_follower = followers.has(index);
    rule.in_isr = std::ranges::count(state->isr, self) > 0;
    std::erase_if(rule.least_lag,
                  [&](const auto& entry) { return std::ranges::count(state->adding, entry.first) == 0; });
    for (const BrokerId added : state->adding) rule.least_lag.try_emplace(added, INT64_MAX);
  }
}

// An operator's throttle takes the place of the general limit, so that it can be the higher of the two.
ByteMeter* Throttles::meter_for_sending(const Rule& rule, BrokerId follower) const {
  if (rule.listed_as_leader && meters_->leader.limits()) return &meters_->leader;
  return rule.least_lag.contains(follower) ? &meters_->move_sent : nullptr;
}

ByteMeter* Throttles::meter_for_fetching(const Rule& rule) const {
  if (rule.listed_as_follower && meters_->follower.limits()) return &meters_->follower;
  return rule.least_lag.contains(config_.node_id) ? &meters_->move_fetched : nullptr;
}

io::Duration Throttles::wait_to_send(const Partition& partition, BrokerId follower) const {
  const auto rule = rules_.find(partition.id());
  if (rule == rules_.end() || counts_as_in_sync(*partition.leadership(), follower)) return {};
  const ByteMeter* meter = meter_for_sending(rule->second, follower);
  return meter != nullptr ? meter->wait(clock_.now()) : io::Duration();
}

void Throttles::note_sent(const Partition& partition, BrokerId follower, const Transfer& transfer) {
  const auto rule = rules_.find(partition.id());
  ByteMeter* meter = rule != rules_.end() ? meter_for_sending(rule->second, follower) : nullptr;
  if (meter == nullptr) return;
  const bool is_listed = meter == &meters_->leader;
  if (!counts_as_in_sync(*partition.leadership(), follower)) {
    meter->charge(clock_.now(),
                  is_listed ? transfer.bytes : backlog_bytes(transfer, rule->second.least_lag[follower]));
  } else if (is_listed) {
    meter->charge_exempt(clock_.now(), transfer.bytes);
  }
}

io::Duration Throttles::wait_to_fetch(const PartitionId& id, bool is_level) const {
  const auto rule = rules_.find(id);
  if (rule == rules_.end() || rule->second.in_isr || is_level) return {};
  const ByteMeter* meter = meter_for_fetching(rule->second);
  return meter != nullptr ? meter->wait(clock_.now()) : io::Duration();
}

void Throttles::note_fetched(const PartitionId& id, const Transfer& transfer) {
  const auto rule = rules_.find(id);
  ByteMeter* meter = rule != rules_.end() ? meter_for_fetching(rule->second) : nullptr;
  if (meter == nullptr) return;
  const bool is_listed = meter == &meters_->follower;
  if (!rule->second.in_isr) {
    meter->charge(clock_.now(), is_listed ? transfer.bytes
                                          : backlog_bytes(transfer, rule->second.least_lag[config_.node_id]));
  } else if (is_listed) {
    meter->charge_exempt(clock_.now(), transfer.bytes);
  }
}

}  // namespace millrace::replication
