#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <millrace/common.h>

namespace millrace {

// Its bytes last as long as the Records that it came in.
struct ConsumedRecord {
  std::string_view topic;
  int32_t partition = -1;
  int64_t offset = -1;
  int64_t timestamp = -1;
  std::optional<std::string_view> key = std::nullopt;
  std::optional<std::string_view> value = std::nullopt;
  std::span<const Header> headers = {};
};

// What one poll gave. Copies share the records, and may outlive the consumer.
class Records {
 public:
  Records() = default;
  Records(std::span<const ConsumedRecord> records, std::shared_ptr<const void> owner)
      : records_(records), owner_(std::move(owner)) {}

  auto begin() const { return records_.begin(); }
  auto end() const { return records_.end(); }
  size_t size() const { return records_.size(); }
  bool empty() const { return records_.empty(); }
  const ConsumedRecord& operator[](size_t index) const { return records_[index]; }

 private:
  std::span<const ConsumedRecord> records_;
  std::shared_ptr<const void> owner_;
};

// These run inside poll(), unsubscribe() and close(), on the caller's thread, and may call the consumer to
// commit, seek or pause. What they throw comes out of that call.
struct RebalanceCallbacks {
  using Callback = std::function<void(const std::vector<TopicPartition>&)>;

  Callback on_assigned = {};
  Callback on_revoked = {};  // The last chance to commit for them.
  Callback on_lost = {};     // They may have another owner already.
};

// One call at a time, from any thread, except for wake().
template <typename Form>
class BasicConsumer {
  template <typename T>
  using Returns = typename Form::template Returns<T>;

 public:
  explicit BasicConsumer(const Settings& settings, Form form = {});
  BasicConsumer(BasicConsumer&&) noexcept;
  // Leaves the group, but commits nothing and calls no callback: the last records may not have been handled.
  ~BasicConsumer();

  // Shares the topics' partitions with the other members of group.id.
  Returns<void> subscribe(const std::vector<std::string>& topics, RebalanceCallbacks callbacks = {});
  // Reads just these, and joins no group.
  Returns<void> assign(const std::vector<TopicPartition>& partitions);
  // Ends either.
  Returns<void> unsubscribe();
  Returns<std::vector<TopicPartition>> assignment();

  // Waits up to `timeout` for records. An automatic commit covers only what earlier polls gave.
  Returns<Records> poll(std::chrono::milliseconds timeout);
  // Makes the poll that is waiting, or else the next, return at once. Any thread, but not a signal handler.
  void wake();

  Returns<void> seek(const Offsets& offsets);
  // To the first record at or after `time`, or the end if there is none. Also takes kBeginning and kEnd.
  Returns<void> seek_to_time(const std::vector<TopicPartition>& partitions, int64_t time);
  // Where that would go. Under read_committed the end is before the oldest open transaction.
  Returns<Offsets> offsets_at(const std::vector<TopicPartition>& partitions, int64_t time);
  // Of every assigned partition. A position also passes offsets that hold nothing for a reader.
  Returns<Offsets> positions();
  Returns<void> pause(const std::vector<TopicPartition>& partitions);
  Returns<void> resume(const std::vector<TopicPartition>& partitions);

  // Commits the positions.
  Returns<void> commit();
  Returns<void> commit(const Offsets& offsets);
  // Leaves out the partitions for which the group has none.
  Returns<Offsets> committed(const std::vector<TopicPartition>& partitions);
  // For a producer's send_offsets().
  Returns<GroupMembership> membership();

  // Commits if that is automatic, gives up the partitions and leaves the group.
  Returns<void> close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

using Consumer = BasicConsumer<Blocking>;

}  // namespace millrace
