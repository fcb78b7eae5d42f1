#pragma once

#include <map>
#include <optional>
#include <utility>

#include "io/clock.h"

namespace millrace::coordinators {

// A state machine's pending deadlines, each with an event that says what is due. Every change is
// O(log n), and equal deadlines keep the order in which they were set. It outlives its entries.
template <typename Event>
class Deadlines {
 public:
  class Entry;
  using Queue = std::multimap<io::Instant, Entry*>;

  // One deadline, withdrawn when destroyed.
  class Entry {
   public:
    Entry(Deadlines& owner, Event event) : queue_(owner.queue_), event_(std::move(event)) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { clear(); }

    void set(io::Instant due) {
      clear();
      position_ = queue_.emplace(due, this);
    }
    void clear() {
      if (position_) queue_.erase(*std::exchange(position_, std::nullopt));
    }
    bool pending() const { return position_.has_value(); }

   private:
    friend Deadlines;

    Queue& queue_;
    Event event_;
    std::optional<typename Queue::iterator> position_;
  };

  std::optional<io::Instant> next() const {
    return queue_.empty() ? std::nullopt : std::optional(queue_.begin()->first);
  }

  // Clears the earliest entry that is due by `now`, and returns its event.
  std::optional<Event> take_due(io::Instant now) {
    if (queue_.empty() || queue_.begin()->first > now) return std::nullopt;
    Entry& entry = *queue_.begin()->second;
    entry.clear();
    return entry.event_;
  }

 private:
  Queue queue_;
};

}  // namespace millrace::coordinators
