#pragma once

#include "replication/upkeep/alarms.h"
#include "replication/upkeep/holdings.h"
#include "replication/upkeep/scrub_bookmark.h"

namespace millrace::replication {

// Has every log of one loop check its batches, once in each log.scrub.interval.ms. The logs report what they
// find through on_trouble().
class Scrubber {
 public:
  Scrubber(const Holdings& holdings, Alarms& alarms, size_t loop_index);

  // Once the loop's logs are open; later calls do nothing.
  void start();

 private:
  io::Task<> run();
  io::Task<> resume();
  io::Task<> await_next_pass();
  io::Task<> finish_pass();
  io::Task<> scrub(PartitionPtr partition);
  io::Task<> save();
  int64_t wall_ms() const { return holdings_.runtime.clock.wall_ms(); }

  const Holdings& holdings_;
  Alarms& alarms_;
  const int64_t interval_ms_;
  const std::string path_;
  ScrubBookmark bookmark_;
  io::Instant saved_at_;
  bool warned_of_saving_ = false;
  bool warned_of_pace_ = false;
  io::Scope scope_;
};

}  // namespace millrace::replication
