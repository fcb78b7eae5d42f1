#pragma once

#include <map>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "controller/brokers.h"
#include "controller/configs.h"
#include "controller/partitions.h"
#include "controller/reconcile.h"
#include "controller/topics.h"
#include "sim/world.h"

namespace millrace::controller {

using Numbers = std::vector<int32_t>;

enum class Start { clean, after_crash, with_new_folder };

// A cluster that is nothing but its controller's decisions, for tests that read as transcripts. Each step
// commits, by way of the stored bytes, and reconciles. Unless told otherwise it acts on partition t-0.
class Stage {
 public:
  Stage();

  const metadata::Image& image() const { return draft.image(); }
  const metadata::Partition& partition(std::string_view topic = "t", int32_t index = 0) const;
  metadata::BrokerEpoch epoch_of(int32_t broker) const {
    return image().find_broker(BrokerId(broker))->epoch;
  }
  // As "leader 1 isr 1,2 elr 3", leaving out empty lists.
  std::string state(std::string_view topic = "t", int32_t index = 0) const;

  Registration registration(int32_t broker, Start how = Start::after_crash);
  void start(int32_t broker, Start how = Start::after_crash, std::optional<std::string> rack = {});
  void start_all(const Numbers& brokers);
  void fence(int32_t broker);
  void unfence(int32_t broker);
  void shut_down(int32_t broker);

  void create(const Numbers& replicas, std::vector<NewTopic::Setting> settings = {});
  Result<CreatedTopic> create_topic(NewTopic topic);
  Result<> set(const std::string& name, const std::string& value);

  // As the leader would ask now.
  IsrChange proposal(const Numbers& isr, std::string_view topic = "t", int32_t index = 0) const;
  Result<metadata::Partition> send(const IsrChange& change, int32_t leader);
  void propose(const Numbers& isr);
  bool report(int32_t broker, int32_t last_epoch, int64_t end_offset);
  Result<> elect(Election election);
  Result<> reassign(const std::optional<Numbers>& replicas);

  // One entry. False if there was nothing to commit.
  bool commit();
  void commit_and_reconcile();

  sim::SimWorld random;
  config::BrokerConfig config;
  Draft draft{{}};
  LogPositions positions;
  metadata::LogIndex next_entry{0};

 private:
  metadata::Image committed_;
};

// Brokers 1 to 3, and t-0 on all of them.
class ThreeBrokers : public testing::Test, public Stage {
 protected:
  ThreeBrokers() {
    start_all({1, 2, 3});
    create({1, 2, 3});
  }
};

template <typename T>
std::optional<Errc> refusal(const Result<T>& result) {
  return result ? std::nullopt : std::optional(result.error().code);
}

}  // namespace millrace::controller
