#pragma once

#include <atomic>
#include <expected>
#include <list>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "io/memory_budget.h"
#include "io/random.h"
#include "protocol/fetch.h"

namespace millrace::broker {

// The partitions that a client reads and what it was last told of each, so that later requests and replies
// need carry only changes. A fetch outside any session has one of its own, with id 0.
class FetchSession {
 public:
  struct Entry {
    std::string topic;  // Or the id, by the request's version.
    TopicId topic_id;
    protocol::FetchRequest::Partition wanted;
    int64_t told_high_watermark = -1;
    int64_t told_log_start_offset = -1;
    int64_t told_stable_offset = -1;
  };
  using Entries = std::list<Entry>;

  int32_t id = 0;
  int32_t next_epoch = 1;
  bool by_topic_id = false;
  io::MemoryLease memory;

  static size_t weight_of_entry(const std::string& topic) { return kEntryWeight + 2 * topic.size(); }

  size_t weight() const { return weight_; }
  void update(const protocol::FetchRequest& request, bool for_follower);
  Entries& entries() { return entries_; }
  // A partition that got data goes last, so that under a tight limit each has its turn.
  void move_to_back(Entries::iterator entry) { entries_.splice(entries_.end(), entries_, entry); }

 private:
  using Key = std::tuple<int32_t, TopicId, std::string>;

  static constexpr size_t kEntryWeight = 256;

  size_t weight_ = 0;
  Entries entries_;
  std::map<Key, Entries::iterator> index_;
};

// One connection's sessions, which end with it; a client that reconnects is told to start afresh.
class FetchSessions {
 public:
  // `in_use` counts the broker's sessions, of which there may be `slots`, within `memory`.
  FetchSessions(io::Random& random, std::atomic<int32_t>& in_use, int32_t slots,
                std::shared_ptr<io::MemoryBudget> memory)
      : random_(random), in_use_(in_use), slots_(slots), memory_(std::move(memory)) {}

  // The session that the request starts or continues, brought up to date. A follower always gets a slot.
  std::expected<std::shared_ptr<FetchSession>, protocol::ErrorCode> open(
      const protocol::FetchRequest& request, bool by_topic_id, bool for_follower);

 private:
  std::shared_ptr<FetchSession> create(bool keep, bool for_follower);
  bool pay_for(FetchSession& session, bool for_follower) const;

  io::Random& random_;
  std::atomic<int32_t>& in_use_;
  const int32_t slots_;
  const std::shared_ptr<io::MemoryBudget> memory_;
  std::vector<std::shared_ptr<FetchSession>> sessions_;  // Oldest first.
};

}  // namespace millrace::broker
