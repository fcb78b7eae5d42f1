#pragma once

#include <map>
#include <memory>
#include <optional>

#include "client/connection.h"
#include "config/broker_config.h"
#include "controller/leader_link.h"
#include "io/runtime.h"
#include "protocol/fetch.h"
#include "replication/partition.h"
#include "replication/throttles.h"

namespace millrace::replication {

// Pulls, over one connection, all the partitions that one loop follows from one leader.
class Fetcher {
 public:
  Fetcher(io::Runtime& runtime, const config::BrokerConfig& config, const controller::LeaderLink& link,
          Throttles& throttles, BrokerId leader);

  // Nothing while the leader has no inter-broker listener.
  void set_address(std::optional<io::Address> address);
  // Again after each new leader epoch.
  void follow(const std::shared_ptr<Partition>& partition);
  void unfollow(const PartitionId& id);
  bool empty() const { return followed_.empty(); }

 private:
  struct Followed {
    std::shared_ptr<Partition> partition;
    LeaderEpoch epoch;
    std::optional<protocol::FetchRequest::Partition> asked;  // As it stands in the leader's session.
    io::Instant resting_until;
    int failures = 0;       // In a row.
    bool is_level = false;  // The last answer took it to the leader's high watermark.
  };

  // Something that must finish before the partition is fetched again.
  struct Chore {
    PartitionId id;
    io::Future<Result<>> done;
  };

  void restart();
  void restart_soon();
  io::Task<> run();
  io::Task<Result<>> fetch_once(client::Connection& connection);
  io::Task<> sync_before_reporting();
  protocol::FetchRequest next_request();
  protocol::FetchRequest::Partition position_of(const Followed& followed) const;
  Followed* awaiting(const PartitionId& id);
  void receive(Followed& followed, const protocol::FetchResponse::Partition& reply, const SharedBytes& frame);
  io::Task<> await_writable(PartitionId id);
  io::Task<Result<>> restart_logs(client::Connection& connection);
  io::Task<> finish_chores();
  void rest(Followed& followed, const Error& why);

  io::Runtime& runtime_;
  const config::BrokerConfig& config_;
  const controller::LeaderLink& link_;
  Throttles& throttles_;
  const BrokerId leader_;
  std::optional<io::Address> address_;
  std::map<PartitionId, Followed> followed_;

  // Of the current connection.
  int32_t session_id_ = 0;
  int32_t session_epoch_ = 0;
  std::vector<Chore> chores_;
  std::vector<PartitionId> out_of_range_;

  io::Timer restart_timer_;
  io::Scope scope_;
};

}  // namespace millrace::replication
