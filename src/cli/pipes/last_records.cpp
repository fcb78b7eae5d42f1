#include "cli/pipes/last_records.h"

#include <algorithm>
#include <deque>
#include <queue>

namespace millrace::cli {
namespace {

constexpr int64_t kLargestFirstStep = 1000;
// Bounds what is held for a partition, in records.
constexpr size_t kMostHeld = 100'000;

struct Place {
  int64_t offset;
  int64_t timestamp;
};

// The end of a partition.
struct Tail {
  TopicPartition name;
  int64_t beginning;
  int64_t known_from;  // Every record from here on is in `places`, or has been taken.
  int64_t step;
  std::deque<Place> places = {};

  bool must_read() const { return places.empty() && known_from > beginning; }
};

// Until each has a place, or has none left.
void read_back(std::vector<Tail*> tails, const Scan& scan) {
  while (true) {
    std::erase_if(tails, [](const Tail* tail) { return !tail->must_read(); });
    if (tails.empty()) return;
    Offsets from;
    Offsets to;
    std::map<int32_t, Tail*> by_number;
    for (Tail* tail : tails) {
      const int64_t step = std::min(tail->step, tail->known_from - tail->beginning);
      to[tail->name] = tail->known_from;
      from[tail->name] = tail->known_from -= step;
      tail->step = 2 * std::min(step, INT64_MAX / 2);
      by_number[tail->name.partition] = tail;
    }
    scan(from, to, [&](const ConsumedRecord& record) {
      Tail& tail = *by_number.at(record.partition);
      tail.places.push_back({record.offset, record.timestamp});
      if (tail.places.size() <= kMostHeld) return;
      tail.places.pop_front();
      tail.known_from = tail.places.front().offset;
      tail.step = kMostHeld;
    });
  }
}

}  // namespace

Offsets start_of_last(int64_t count, const Offsets& beginnings, const Offsets& ends, const Scan& scan) {
  if (count == 0) return ends;
  std::deque<Tail> tails;
  std::vector<Tail*> all;
  for (const auto& [name, end] : ends) {
    tails.push_back({name, beginnings.at(name), end, std::min(count, kLargestFirstStep) + 1});
    all.push_back(&tails.back());
  }
  read_back(all, scan);

  const auto older = [](const Tail* a, const Tail* b) {
    return std::pair(a->places.back().timestamp, a->name.partition) <
           std::pair(b->places.back().timestamp, b->name.partition);
  };
  std::priority_queue<Tail*, std::vector<Tail*>, decltype(older)> newest;
  for (Tail* tail : all) {
    if (!tail->places.empty()) newest.push(tail);
  }
  Offsets starts = ends;
  while (!newest.empty()) {
    Tail* tail = newest.top();
    newest.pop();
    starts[tail->name] = tail->places.back().offset;
    tail->places.pop_back();
    if (--count == 0) break;
    if (tail->must_read()) read_back({tail}, scan);
    if (!tail->places.empty()) newest.push(tail);
  }
  return starts;
}

}  // namespace millrace::cli
