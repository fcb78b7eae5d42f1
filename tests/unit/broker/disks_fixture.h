#pragma once

#include <algorithm>

#include "cluster_fixture.h"
#include "protocol/describe_log_dirs.h"
#include "protocol/metadata.h"

namespace millrace::sim {

// Three brokers with two data folders each. A broker's first replica goes to /data and its second to /data2.
class TwoDisks : public testing::Test, public CheckedCluster {
 protected:
  using Brokers = std::vector<int32_t>;
  using Tags = std::vector<Tag>;

  explicit TwoDisks(std::vector<std::string> settings = {})
      : CheckedCluster({.settings = std::move(settings), .log_dirs = 2}) {}

  Volume& volume(int32_t id, const std::string& folder) { return broker(id).disk().volume(folder); }

  protocol::ErrorCode write(int32_t id, const std::string& topic, Tag tag, int16_t acks = -1) {
    return wait(produce(id, topic, tag, {.acks = acks, .timeout = std::chrono::seconds(10)})).error;
  }

  // As a producer would: to whoever leads, until it is taken.
  bool write_with_retries(const std::string& topic, Tag tag) {
    for (int attempt = 0; attempt < 100; ++attempt, run_for(io::Millis(200))) {
      if (leader(topic) > 0 && write(leader(topic), topic, tag) == protocol::ErrorCode::none) return true;
    }
    return false;
  }

  Brokers isr(const std::string& topic) const {
    Brokers ids = metadata::to_numbers(state(topic).isr);
    std::ranges::sort(ids);
    return ids;
  }

  bool is_counted_on(int32_t id, const std::string& topic) const {
    const metadata::Partition now = state(topic);
    return std::ranges::count(now.isr, BrokerId(id)) + std::ranges::count(now.elr, BrokerId(id)) > 0;
  }

  protocol::MetadataResponse::Partition shown_by(int32_t id, const std::string& topic) {
    const protocol::MetadataRequest request{.topics = {{{.name = topic}}}};
    return wait(call(id, request, 12))->body.topics.at(0).partitions.at(0);
  }

  std::vector<protocol::DescribeLogDirsResponse::Folder> folders_of(int32_t id) {
    return wait(call(id, protocol::DescribeLogDirsRequest{.topics = std::nullopt}, 4))->body.results;
  }

  void stop_and_wait(int32_t id) {
    broker(id).stop();
    ASSERT_TRUE(run_until([&] { return !broker(id).is_running(); }));
  }

  void start_and_wait(int32_t id) {
    broker(id).start();
    ASSERT_TRUE(run_until([&] { return broker(id).is_serving(); }));
  }

  bool becomes_whole() {
    return run_until([&] { return is_whole(); });
  }

  const int32_t boss_ = controller();
  const int32_t first_ = boss_ % 3 + 1;
  const int32_t second_ = first_ % 3 + 1;
};

}  // namespace millrace::sim
