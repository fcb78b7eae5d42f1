#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include <millrace/admin.h>
#include <millrace/consumer.h>
#include <millrace/producer.h>

#include "rig.h"

namespace millrace::testing {

using Kind = ClientError::Kind;
using Values = std::vector<std::string>;

// Visits every record of a partition, once at least `least` are there: a leader may be slow to show the last.
inline void read_records(const std::string& topic, int32_t partition, size_t least,
                         const std::function<void(const ConsumedRecord&)>& visit, Settings extra = {}) {
  const TopicPartition where{topic, partition};
  extra.insert(
      {{"auto.offset.reset", "earliest"}, {"max.poll.records", "10000"}, {"fetch.max.wait.ms", "20"}});
  Consumer consumer(settings(extra));
  consumer.assign({where});
  size_t count = 0;
  until([&] {
    for (const ConsumedRecord& record : consumer.poll(std::chrono::milliseconds(20))) {
      visit(record);
      ++count;
    }
    return count >= least && consumer.positions().at(where) >= consumer.offsets_at({where}, kEnd).at(where);
  });
}

inline Values read_values(const std::string& topic, size_t least, int32_t partition = 0,
                          Settings extra = {}) {
  Values values;
  read_records(
      topic, partition, least,
      [&](const ConsumedRecord& record) { values.emplace_back(record.value.value_or("null")); },
      std::move(extra));
  return values;
}

inline Values numbers(size_t count) {
  Values values;
  for (size_t number = 0; number < count; ++number) values.push_back(std::to_string(number));
  return values;
}

inline std::string topic_with(Settings configs) {
  const std::string name = new_name();
  Admin(settings())
      .create_topic({.name = name, .partitions = 1, .replicas = 3, .configs = std::move(configs)});
  return name;
}

// Keeps deliveries in the order in which they come. It must outlive the producer.
class Deliveries {
 public:
  OnDelivery keep() {
    return [this](const Delivery& delivery) {
      const std::lock_guard lock(mutex_);
      all_.push_back(delivery);
      changed_.notify_all();
    };
  }

  std::vector<Delivery> wait_for(size_t count) {
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(changed_.wait_for(lock, std::chrono::minutes(1), [&] { return all_.size() >= count; }));
    return all_;
  }

  std::vector<Delivery> so_far() { return wait_for(0); }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Delivery> all_;
};

}  // namespace millrace::testing
