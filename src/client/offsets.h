#pragma once

#include <map>
#include <optional>
#include <vector>

#include "client/requests.h"

// The questions about offsets that both the consumer and the admin client ask.
namespace millrace::client {

struct Position {
  int64_t offset = -1;
  LeaderEpoch epoch;  // Of the record before it, where that is known.
};

using Positions = std::map<TopicPartition, Position>;

enum class Isolation : int8_t { read_uncommitted, read_committed };

Offsets without_epochs(const Positions& positions);
Positions with_unknown_epochs(const Offsets& offsets);

// The first offset at or after `time`, or the end if there is none. Also takes kBeginning and kEnd.
io::Task<Outcome<Offsets>> offsets_at(Cluster& cluster, std::vector<TopicPartition> partitions, int64_t time,
                                      Isolation isolation, Attempts& attempts);

// Of every partition if none are given. Leaves out those without a commit. With `stable`, waits for
// transactions that hold a commit of theirs.
io::Task<Outcome<Positions>> fetch_committed(Cluster& cluster, std::string group,
                                             std::optional<std::vector<TopicPartition>> partitions,
                                             bool stable, Attempts& attempts);

io::Task<Outcome<>> commit_offsets(Cluster& cluster, GroupMembership member, Positions positions,
                                   Attempts& attempts);

// The entry of a request's topic list for `name`, given that partitions come in order of topic.
template <typename Topics>
auto& entry_for(Topics& topics, const std::string& name) {
  if (topics.empty() || topics.back().name != name) topics.emplace_back().name = name;
  return topics.back();
}

}  // namespace millrace::client
