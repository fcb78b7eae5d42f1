#include "controller/member/publisher.h"

#include <map>

namespace millrace::controller {

void Publisher::offer(const metadata::View& view) {
  if (view.position == offered_.position) return;
  offered_ = view;
  if (scope_.empty()) scope_.spawn(run());
}

void Publisher::repeat() {
  if (!index().valid()) return;
  repeat_ = true;
  if (scope_.empty()) scope_.spawn(run());
}

io::Task<> Publisher::stop() {
  stopped_ = true;
  while (!scope_.empty()) co_await changes_.wait();
}

io::Task<> Publisher::run() {
  while (!stopped_ && !failure_ &&
         (std::exchange(repeat_, false) || published_.position != offered_.position)) {
    const metadata::View view = offered_;
    if (Result<> served = co_await host_.publish(view); served) {
      reports_ = co_await read_positions(view.image);
      published_ = view;
    } else {
      failure_ = std::move(served.error());
    }
    changes_.notify();
  }
}

io::Task<std::vector<Publisher::Report>> Publisher::read_positions(metadata::ImagePtr image) {
  const std::vector<AwaitedPosition> awaited = awaited_positions(*image, self_);
  std::vector<Report> reports;
  if (awaited.empty()) co_return reports;
  std::vector<PartitionId> partitions;
  partitions.reserve(awaited.size());
  for (const AwaitedPosition& each : awaited) partitions.push_back(each.partition);
  std::map<PartitionId, LogPosition> held;
  for (const LogPosition& position : co_await host_.log_positions(std::move(partitions))) {
    held.emplace(position.partition, position);
  }
  for (const auto& [partition, asked_at] : awaited) {
    const auto found = held.find(partition);
    reports.push_back({asked_at, found != held.end() ? found->second : LogPosition{partition}});
  }
  co_return reports;
}

}  // namespace millrace::controller
