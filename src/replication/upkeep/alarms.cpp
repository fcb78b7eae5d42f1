#include "replication/upkeep/alarms.h"

#include <algorithm>

#include "base/log.h"

namespace millrace::replication {
namespace {

constexpr std::chrono::seconds kShortestRest{1};
constexpr std::chrono::seconds kLongestRest{600};
constexpr std::chrono::minutes kBetweenNewMessages{1};
constexpr std::chrono::minutes kBetweenRepeats{60};

}  // namespace

void Alarms::raise(const PartitionId& id, UpkeepJob job, std::string message) {
  const io::Instant now = clock_.now();
  Raised& raised = raised_.try_emplace({id, job}, Alarm{id, job}).first->second;
  const int64_t failures = raised.alarm.failures++;
  raised.resting_until = now + std::min(kLongestRest, kShortestRest * (1 << std::min<int64_t>(failures, 10)));
  raised.alarm.message = std::move(message);
  const bool repeats = raised.alarm.message == raised.logged;
  if (failures > 0 && now - raised.logged_at < (repeats ? kBetweenRepeats : kBetweenNewMessages)) return;
  raised.logged = raised.alarm.message;
  raised.logged_at = now;
  log::error("{}", raised.logged);
}

void Alarms::clear_all(const PartitionId& id) {
  raised_.erase(raised_.lower_bound({id, UpkeepJob::scrub}), raised_.upper_bound({id, UpkeepJob::trim}));
}

bool Alarms::is_resting(const PartitionId& id, UpkeepJob job) const {
  const auto found = raised_.find({id, job});
  return found != raised_.end() && found->second.resting_until > clock_.now();
}

void Alarms::end_rest(const PartitionId& id, UpkeepJob job) {
  if (const auto found = raised_.find({id, job}); found != raised_.end()) found->second.resting_until = {};
}

std::vector<Alarm> Alarms::all() const {
  std::vector<Alarm> alarms;
  alarms.reserve(raised_.size());
  for (const auto& [key, raised] : raised_) alarms.push_back(raised.alarm);
  return alarms;
}

}  // namespace millrace::replication
