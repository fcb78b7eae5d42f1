#pragma once

#include <functional>
#include <map>
#include <set>

#include "client/offsets.h"
#include "migrate/migration.h"

// What the parts of a migration share.
namespace millrace::migrate {

using client::Attempts;
using client::Cluster;
using client::ErrorCode;
using client::failure;
using client::Isolation;
using client::Kind;
using client::Outcome;

// One of the two clusters.
struct Site {
  Cluster& cluster;
  std::string_view name;

  Attempts attempts() const { return Attempts(cluster.context()); }
  // The error, saying where it came from.
  std::unexpected<ClientError> blame(const ClientError& error) const;
  // Takes kBeginning or kEnd.
  io::Task<Outcome<Offsets>> offsets(std::vector<TopicPartition> partitions, int64_t which,
                                     Isolation isolation = Isolation::read_uncommitted) const;
};

// A topic of the source, and its copy.
struct Pair {
  enum class Standing { absent, unsettled, copying, opened, blocked };

  std::string name;
  std::string origin;  // How the target knows the original.
  TopicId source_id;
  TopicId target_id;
  int32_t partitions = 0;
  int32_t target_partitions = 0;
  int16_t target_replicas = 0;
  int32_t leader_epoch = -1;  // The source's highest.
  bool compacts = false;      // On either side.
  Standing standing = Standing::absent;
};

using Pairs = std::map<std::string, Pair>;

std::vector<TopicPartition> partitions_of(const Pairs& pairs);
Pairs with_standing(const Pairs& pairs, Pair::Standing standing);

class Session {
 public:
  Session(Cluster& from, Cluster& to, const Options& given, Observer& told)
      : source{from, "source"}, target{to, "target"}, options(given), observer(told) {}

  io::Instant now() const { return target.cluster.context().clock.now(); }
  // Each text is told once.
  void note(const std::string& text);
  void problem(const std::string& text);
  // For work that goes on until it is stopped. An error that would come again ends the run.
  void setback(const ClientError& error);
  // The last one, unless it is some seconds old.
  std::string recent_setback() const;

  const Site source;
  const Site target;
  const Options& options;
  Observer& observer;
  Status status;
  std::optional<ClientError> fatal;

 private:
  std::set<std::string> told_;
  std::string setback_;
  io::Instant setback_at_;
};

// Runs `work(0)` to `work(count - 1)`, `width` at a time, and begins no more after a failure.
io::Task<Outcome<>> in_parallel(size_t count, size_t width, std::function<io::Task<Outcome<>>(size_t)> work);

}  // namespace millrace::migrate
