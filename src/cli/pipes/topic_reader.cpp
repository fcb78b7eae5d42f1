#include "cli/pipes/topic_reader.h"

#include <algorithm>

#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "cli/pipes/arguments.h"
#include "client/caller.h"
#include "client/settings.h"

namespace millrace::cli {
namespace {

using namespace std::chrono_literals;
using Kind = ClientError::Kind;

// Short enough that Ctrl-C and a closed pipe seem to act at once.
constexpr auto kPollWait = 100ms;
constexpr auto kWatchInterval = 3s;

Settings without_automatic_commits(Settings settings) {
  settings["enable.auto.commit"] = "false";
  return settings;
}

bool may_pass(const ClientError& error) {
  return error.kind() == Kind::unreachable || error.kind() == Kind::timed_out;
}

}  // namespace

TopicReader::TopicReader(Settings settings, std::string topic, const std::set<int64_t>& only)
    : topic_(std::move(topic)),
      whole_topic_(only.empty()),
      commit_interval_(
          client::or_throw(client::ClientSettings::parse(settings)).millis("auto.commit.interval.ms")),
      next_commit_(Clock::now() + commit_interval_),
      next_watch_(Clock::now() + kWatchInterval),
      admin_(settings),
      consumer_(without_automatic_commits(std::move(settings))) {
  const int32_t count = count_partitions(admin_, topic_);
  for (const int64_t number : only) {
    const Result<> fits = check_partition(topic_, number, count);
    if (!fits) throw ClientError(Kind::not_found, fits.error().message);
  }
  for (int32_t number = 0; number < count; ++number) {
    if (whole_topic_ || only.contains(number)) numbers_.insert(number);
  }
}

std::vector<TopicPartition> TopicReader::partitions() const {
  std::vector<TopicPartition> all;
  all.reserve(numbers_.size());
  for (const int32_t number : numbers_) all.push_back({topic_, number});
  return all;
}

Offsets TopicReader::offsets_at(int64_t time) { return consumer_.offsets_at(partitions(), time); }

void TopicReader::start_at(const Offsets& offsets) {
  std::vector<TopicPartition> wanted;
  for (const auto& [partition, offset] : offsets) wanted.push_back(partition);
  consumer_.unsubscribe();
  consumer_.assign(wanted);
  consumer_.seek(offsets);
  ends_.reset();
  unhandled_.clear();
  finished_ = false;
}

void TopicReader::join() {
  const auto forget = [this](const std::vector<TopicPartition>& gone) {
    for (const TopicPartition& partition : gone) unhandled_.erase(partition.partition);
    committed_.clear();
  };
  const auto hand_over = [this, forget](const std::vector<TopicPartition>& gone) {
    commit_or_warn();
    forget(gone);
  };
  consumer_.subscribe({topic_}, {.on_revoked = hand_over, .on_lost = forget});
  in_group_ = true;
}

void TopicReader::stop_at(Offsets ends) {
  end_by_number_.assign(static_cast<size_t>(*numbers_.rbegin()) + 1, 0);
  for (const auto& [partition, end] : ends) end_by_number_.at(static_cast<size_t>(partition.partition)) = end;
  if (in_group_) {
    // Nobody need commit for an empty partition.
    const Offsets beginnings = offsets_at(kBeginning);
    std::erase_if(ends, [&](const auto& end) { return end.second <= beginnings.at(end.first); });
  }
  ends_ = std::move(ends);
  finished_ = at_ends();
}

void TopicReader::stop_at_time(int64_t time) { until_ = time; }

// A partition that was added after the ends were taken has nothing before its end.
bool TopicReader::is_past_end(const ConsumedRecord& record, int64_t margin) const {
  if (until_ && record.timestamp >= *until_) return true;
  const auto number = static_cast<size_t>(record.partition);
  return ends_ && (number >= end_by_number_.size() || record.offset + margin >= end_by_number_[number]);
}

RecordList TopicReader::next() {
  if (until_ && !ends_ && kit::now_millis() >= *until_) stop_at(offsets_at(kEnd));
  if (in_group_ && Clock::now() >= next_commit_) commit_or_warn();
  if (Clock::now() >= next_watch_) watch_brokers();
  given_.clear();
  poll();
  bool near_end = polled_.empty();
  std::vector<TopicPartition> ended;
  for (const ConsumedRecord& record : polled_) {
    if (unhandled_.contains(record.partition)) continue;
    near_end = near_end || is_past_end(record, 1);
    if (is_past_end(record, 0)) {
      unhandled_[record.partition] = record.offset;
      ended.push_back({topic_, record.partition});
    } else {
      given_.push_back(&record);
    }
  }
  if (!ended.empty()) consumer_.pause(ended);
  if (ends_ && near_end) finished_ = at_ends();
  return given_;
}

void TopicReader::poll() {
  polled_ = {};
  try {
    polled_ = consumer_.poll(kPollWait);
  } catch (const ClientError& error) {
    if (!may_pass(error) || ends_) throw;
    lose_touch(error);
  }
}

void TopicReader::lose_touch(const ClientError& cause) {
  if (!ends_ && !out_of_touch_) kit::complain(fmt::format("{}; still trying", cause.what()));
  out_of_touch_ = true;
}

// Goes by positions, since the last offsets of a partition may hold only markers, or aborted or compacted
// records.
bool TopicReader::at_ends() {
  Offsets reached = consumer_.positions();
  // A member that has no partitions, or none yet, is done when its group is.
  const bool idle = reached.empty();
  if (idle) reached = consumer_.committed(partitions());
  return std::ranges::all_of(*ends_, [&](const auto& end) {
    const auto found = reached.find(end.first);
    if (found == reached.end()) return !idle;
    return found->second >= end.second || unhandled_.contains(end.first.partition);
  });
}

void TopicReader::put_back(RecordList records) {
  for (const ConsumedRecord* record : records) {
    int64_t& first = unhandled_.try_emplace(record->partition, record->offset).first->second;
    first = std::min(first, record->offset);
  }
}

void TopicReader::commit() {
  if (!in_group_) return;
  next_commit_ = Clock::now() + commit_interval_;
  Offsets handled = consumer_.positions();
  for (auto& [partition, offset] : handled) {
    if (const auto held = unhandled_.find(partition.partition); held != unhandled_.end())
      offset = held->second;
  }
  if (handled.empty() || handled == committed_) return;
  consumer_.commit(handled);
  committed_ = std::move(handled);
}

void TopicReader::commit_or_warn() {
  try {
    commit();
  } catch (const ClientError& error) {
    if (!may_pass(error) && error.kind() != Kind::rebalanced) throw;
    kit::complain(fmt::format("a commit failed, so records may be read again: {}", error.what()));
  }
}

// While any broker answers, a consumer waits for a leader in silence. A reader that follows a topic says so
// and goes on; one that is to end gives up at the second failure in a row, which is later than a failover.
void TopicReader::watch_brokers() {
  try {
    if (whole_topic_ && !in_group_ && !ends_) take_new_partitions();
    if (polled_.empty()) require_ends_within(offsets_at(kEnd));
    out_of_touch_ = false;
  } catch (const ClientError& error) {
    if (!may_pass(error) || (ends_ && out_of_touch_)) throw;
    lose_touch(error);
  }
  next_watch_ = Clock::now() + kWatchInterval;
}

void TopicReader::require_ends_within(const Offsets& present) const {
  if (!ends_) return;
  for (const auto& [partition, end] : *ends_) {
    if (present.at(partition) >= end) continue;
    throw ClientError(Kind::out_of_range,
                      fmt::format("{} now ends at {}, not {}: it was cut back, or deleted and made again",
                                  client::subject(partition), present.at(partition), end));
  }
}

void TopicReader::take_new_partitions() {
  const int32_t count = count_partitions(admin_, topic_);
  if (count <= std::ssize(numbers_)) return;
  Offsets starts = consumer_.positions();
  for (auto number = static_cast<int32_t>(numbers_.size()); number < count; ++number) {
    starts[{topic_, number}] = 0;
    numbers_.insert(number);
  }
  for (const auto& [number, offset] : unhandled_) starts[{topic_, number}] = offset;
  start_at(starts);
}

}  // namespace millrace::cli
