#pragma once

#include <chrono>
#include <set>

#include <millrace/admin.h>
#include <millrace/consumer.h>

namespace millrace::cli {

using RecordList = std::span<const ConsumedRecord* const>;

// Reads one topic, alone or in a group, for ever or to an end. Its calls throw ClientError.
class TopicReader {
 public:
  // Of all partitions if `only` is empty. It makes the commits itself, whatever the settings say.
  TopicReader(Settings settings, std::string topic, const std::set<int64_t>& only = {});
  TopicReader(const TopicReader&) = delete;

  // Also takes kBeginning and kEnd.
  Offsets offsets_at(int64_t time);

  // Reads alone, and forgets any earlier end.
  void start_at(const Offsets& offsets);
  // Reads in group.id.
  void join();

  // Each partition ends before this offset.
  void stop_at(Offsets ends);
  // Each partition ends before its first record from `time` on, or where it has got to when that time has
  // come.
  void stop_at_time(int64_t time);
  bool finished() const { return finished_; }

  // Waits a moment for records. They last until the next call, and then count as handled.
  RecordList next();
  // Has some of those not count as handled. No more comes from their partitions.
  void put_back(RecordList records);
  // Commits what has been handled, if it is in a group.
  void commit();

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<TopicPartition> partitions() const;
  bool is_past_end(const ConsumedRecord& record, int64_t margin) const;
  void poll();
  void lose_touch(const ClientError& cause);
  bool at_ends();
  void commit_or_warn();
  void watch_brokers();
  void require_ends_within(const Offsets& present) const;
  void take_new_partitions();

  const std::string topic_;
  const bool whole_topic_;
  const std::chrono::milliseconds commit_interval_;
  std::set<int32_t> numbers_;
  bool in_group_ = false;
  std::optional<Offsets> ends_;
  std::vector<int64_t> end_by_number_;
  std::optional<int64_t> until_;
  bool finished_ = false;
  std::map<int32_t, int64_t> unhandled_;  // For a partition that is held up, the first such offset.
  Offsets committed_;
  Records polled_;
  std::vector<const ConsumedRecord*> given_;
  Clock::time_point next_commit_;
  Clock::time_point next_watch_;
  bool out_of_touch_ = false;
  Admin admin_;
  Consumer consumer_;
};

}  // namespace millrace::cli
