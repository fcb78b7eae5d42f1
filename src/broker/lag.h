#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "broker/shard.h"
#include "protocol/measure_lag.h"

namespace millrace::client {
class Connection;
}

// How far groups are behind. A group's coordinator knows its offsets, and asks the leaders for the rest.
namespace millrace::broker {

using Position = protocol::MeasureLagRequest::Position;
using Backlog = protocol::MeasureLagResponse::Backlog;

// As leader, from any loop: one answer for each position. It spends half a second at most on reading logs.
io::Task<std::vector<Backlog>> measure_backlogs(const Node& node, std::vector<Position> positions);

// What one group has committed in one topic.
struct Subscription {
  std::string group;  // Short, printable UTF-8.
  std::string topic;
  bool has_members = false;
  std::vector<Position> positions;
};

struct Lag {
  std::string group;
  std::string topic;
  bool has_members = false;
  int64_t records = 0;  // Over the partitions whose leaders answered.
  int64_t age_ms = 0;   // Of the oldest unread record whose time is known.
  size_t partitions = 0;
  size_t unanswered = 0;
  size_t untimed = 0;  // The unanswered ones too.
};

// As coordinator. Use it on the control loop, for one call at a time.
class LagMeter {
 public:
  explicit LagMeter(const Node& node);
  ~LagMeter();

  // Only while the broker is serving. Returns within a second and a half.
  io::Task<std::vector<Lag>> measure(metadata::ImagePtr image, std::vector<Subscription> subscriptions);

 private:
  struct Question;
  using Place = std::pair<PartitionId, int64_t>;
  struct HashOfPlace {
    size_t operator()(const Place& place) const {
      return std::hash<PartitionId>{}(place.first) ^ static_cast<size_t>(place.second);
    }
  };
  using Timestamps = std::unordered_map<Place, int64_t, HashOfPlace>;

  io::Task<> ask_all(metadata::ImagePtr image, std::map<BrokerId, Question>& questions);
  io::Task<> ask(const metadata::Broker& leader, Question& question);
  io::Task<std::vector<Backlog>> ask_peer(const metadata::Broker& peer, std::vector<Position> positions);

  const Node& node_;
  std::map<BrokerId, std::unique_ptr<client::Connection>> idle_;
  // The last answers. A group that stands still would otherwise cost a cold read at each scrape.
  Timestamps timestamps_;
};

}  // namespace millrace::broker
