#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace millrace::storage {

// Bounds the written data that one loop's logs leave in the page cache. Reusing those pages costs the
// kernel far less than finding fresh ones.
class PageBudget {
 public:
  // Asks a log to release its pages up to a log position. False if a reader still needs them.
  using Release = std::function<bool(uint64_t position)>;

  explicit PageBudget(int64_t limit) : limit_(limit) {}

  void set_limit(int64_t limit);
  // `size` bytes that end at `position` are on their way to the disk.
  void add(std::weak_ptr<Release> log, uint64_t position, uint64_t size);
  // Releases the oldest chunks until the rest fit.
  void enforce();

 private:
  struct Chunk {
    std::weak_ptr<Release> log;
    uint64_t position;
    uint64_t size;
  };

  int64_t limit_;  // -1: none.
  uint64_t total_ = 0;
  std::deque<Chunk> chunks_;
};

}  // namespace millrace::storage
