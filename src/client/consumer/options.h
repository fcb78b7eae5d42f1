#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/offsets.h"
#include "client/settings.h"

namespace millrace::client {

// What it takes to turn fetched bytes into records.
struct ReadingRules {
  size_t max_records = 500;
  size_t max_expanded_batch = size_t{256} << 20;
  bool checks_crcs = true;
  Isolation isolation = Isolation::read_uncommitted;
  std::optional<int64_t> reset_to = kEnd;  // Or kBeginning, or nothing if a reset is an error.
};

// A consumer's settings, with the defaults that depend on one another worked out.
struct ConsumerOptions {
  static Outcome<ConsumerOptions> from(const ClientSettings& settings);

  ReadingRules reading;
  std::string group;
  std::optional<std::string> instance_id;
  bool creates_topics = false;
  // Whether partitions from assign() start at the group's offsets, and may be committed.
  bool assigns_with_group = false;
  bool commits_automatically = true;
  std::vector<std::string> assignors;  // By their names in the protocol.
  io::Millis heartbeat_interval{};
};

}  // namespace millrace::client
