#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "client/consumer/feed.h"

namespace millrace::client {

using Partitions = std::set<TopicPartition>;

// The assigned partitions. A poll that finds records takes them on the program's thread, which spares it two
// changes of thread, so the loop and that thread share these under a lock.
class Feeds {
 public:
  using Map = std::map<TopicPartition, std::shared_ptr<Feed>>;

  // A Feed is touched only while one of these lives. Never keep one across a suspension.
  class Locked {
   public:
    explicit Locked(Feeds& feeds) : lock_(feeds.mutex_), feeds_(feeds) {}

    auto begin() const { return feeds_.map_.cbegin(); }
    auto end() const { return feeds_.map_.cend(); }
    // Null unless it is assigned.
    Feed* find(const TopicPartition& partition) const;
    // Asks to hear when a poll has used up a fetch.
    void await_room(bool awaits) const { feeds_.awaits_room_ = awaits; }

   private:
    std::lock_guard<std::mutex> lock_;
    Feeds& feeds_;
  };

  // A feed as it was when a question about it went out.
  struct Ticket {
    std::shared_ptr<Feed> feed;
    uint64_t version;

    // Null if the answer has become worthless.
    Feed* redeem(const Locked& /*proof*/) const { return feed->version() == version ? feed.get() : nullptr; }
  };

  struct Taken {
    Outcome<Records> records;
    bool has_work_for_loop = false;
  };

  explicit Feeds(const ReadingRules& rules) : rules_(rules) {}

  Locked lock() { return Locked(*this); }

  // Keeps those that it has.
  void add(const Partitions& partitions, bool from_commit);
  void remove(const Partitions& partitions);
  Partitions names();

  // The program has come back, so it is done with all that it was given.
  void mark_handled();
  // Up to max.poll.records, from the partitions in turn, or else one partition's problem.
  Taken take();

  // Leaves out partitions that have none yet.
  Positions positions();
  // What may be committed without the program's word. Leaves out deleted topics too.
  Positions handled_positions();

 private:
  const ReadingRules& rules_;
  std::mutex mutex_;
  Map map_;
  Map::iterator turn_ = map_.end();
  uint64_t poll_ = 1;
  bool awaits_room_ = false;
};

}  // namespace millrace::client
