#include "client/consumer/assignors.h"

#include <algorithm>
#include <string_view>

namespace millrace::client {
namespace {

// Java compares UTF-16, in which U+E000 to U+FFFF come after the higher planes. Those begin with 0xEE or
// 0xEF.
bool before_in_java(std::string_view left, std::string_view right) {
  const auto rank = [](unsigned char byte) {
    return byte == 0xEE || byte == 0xEF ? byte + 0x100 : int{byte};
  };
  return std::ranges::lexicographical_compare(left, right, {}, rank, rank);
}

// A static member's id changes with each restart. Going by its instance id keeps its place.
bool ahead_in_line(const Subscriber* left, const Subscriber* right) {
  if (left->instance_id.has_value() != right->instance_id.has_value()) return left->instance_id.has_value();
  if (left->instance_id != right->instance_id) return before_in_java(*left->instance_id, *right->instance_id);
  return before_in_java(left->member_id, right->member_id);
}

// The members in line, and what they have been given so far.
class Table {
 public:
  explicit Table(const Subscriptions& members) {
    std::vector<const Subscriber*> line;
    line.reserve(members.size());
    for (const Subscriber& member : members) line.push_back(&member);
    std::ranges::sort(line, ahead_in_line);
    for (const Subscriber* member : line) {
      const size_t seat = hands_.size();
      hands_.push_back(&assignment_[member->member_id]);
      for (const std::string& topic : member->topics) {
        std::vector<size_t>& seats = seats_[topic];
        if (seats.empty() || seats.back() != seat) seats.push_back(seat);
      }
    }
  }

  // The places in line of the topic's subscribers, in order.
  const std::vector<size_t>& seats_for(std::string_view topic) { return seats_[topic]; }
  void give(size_t seat, const std::string& topic, int32_t partition) {
    hands_[seat]->push_back({topic, partition});
  }
  Assignment finish() && { return std::move(assignment_); }

 private:
  Assignment assignment_;
  std::vector<std::vector<TopicPartition>*> hands_;  // By seat, into assignment_.
  std::map<std::string_view, std::vector<size_t>> seats_;
};

}  // namespace

Assignment assign_range(const Subscriptions& members,
                        const std::map<std::string, int32_t>& partition_counts) {
  Table table(members);
  for (const auto& [topic, count] : partition_counts) {
    const std::vector<size_t>& seats = table.seats_for(topic);
    const auto subscribers = static_cast<int32_t>(seats.size());
    int32_t next = 0;
    for (int32_t place = 0; place < subscribers; ++place) {
      const int32_t end = next + count / subscribers + (place < count % subscribers ? 1 : 0);
      while (next < end) table.give(seats[place], topic, next++);
    }
  }
  return std::move(table).finish();
}

Assignment assign_round_robin(const Subscriptions& members,
                              const std::map<std::string, int32_t>& partition_counts) {
  Table table(members);
  size_t turn = 0;
  for (const auto& [topic, count] : partition_counts) {
    const std::vector<size_t>& seats = table.seats_for(topic);
    if (seats.empty()) continue;
    for (int32_t partition = 0; partition < count; ++partition) {
      const auto next = std::ranges::lower_bound(seats, turn);
      const size_t seat = next == seats.end() ? seats.front() : *next;
      table.give(seat, topic, partition);
      turn = seat + 1;
    }
  }
  return std::move(table).finish();
}

}  // namespace millrace::client
