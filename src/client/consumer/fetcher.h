#pragma once

#include <map>
#include <vector>

#include "client/consumer/desk.h"
#include "protocol/fetch.h"

namespace millrace::client {

// Keeps one fetch out at each leader, for as long as the program keeps up.
class Fetcher {
 public:
  explicit Fetcher(Desk& desk);

  // It waits for the first poll, since a seek often comes before that.
  void start();
  void stop() { active_ = false; }

 private:
  struct Want {
    Feeds::Ticket ticket;
    TopicId topic_id;
    LeaderEpoch epoch;
    int64_t offset;
  };

  struct Leader {
    bool is_busy = false;
    int failures = 0;
    std::shared_ptr<Channel> waiting_on;
    io::Timer patience;
  };

  io::Task<> run();
  std::map<BrokerId, std::vector<Want>> plan();
  static void lose_patience(Leader& leader);
  io::Task<> fetch(BrokerId broker, std::vector<Want> wants);
  io::Task<Outcome<>> exchange(BrokerId broker, const std::vector<Want>& wants);
  void receive(const std::vector<Want>& wants, const Reply<protocol::FetchResponse>& reply);
  void receive(Feed& feed, const protocol::FetchResponse::Partition& answer, const SharedBytes& frame);

  Desk& desk_;
  const protocol::FetchRequest blank_request_;
  const int32_t partition_max_bytes_;
  bool active_ = false;
  uint64_t turn_ = 0;
  std::map<BrokerId, Leader> leaders_;
  io::Scope tasks_;
};

}  // namespace millrace::client
