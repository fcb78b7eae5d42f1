#include "controller/moves.h"

#include <algorithm>
#include <map>
#include <utility>

#include "controller/items.h"
#include "controller/partition_edits.h"
#include "controller/partition_rules.h"
#include "controller/planner.h"

namespace millrace::controller {
namespace {

using metadata::Duty;
using metadata::Image;
using metadata::Partition;
using metadata::Topic;
using protocol::MoveGoal;

bool any_draining(const Image& image, const Replicas& brokers) {
  return std::ranges::any_of(brokers, [&](BrokerId id) { return image.is_draining(id); });
}

bool any_receiving(const Image& image, const Replicas& brokers) {
  return std::ranges::any_of(brokers, [&](BrokerId id) { return is_receiving(image.duty(id)); });
}

bool is_for_a_duty(const Image& image, const Partition& partition) {
  return any_receiving(image, partition.adding) || any_draining(image, partition.removing);
}

// Every partition is pinned, and no broker receives.
Layout layout_of(const Image& image) {
  Layout layout;
  std::map<std::optional<std::string>, size_t> racks;
  for (const auto& [id, broker] : image.brokers()) {
    const size_t rack = racks.emplace(broker.rack, racks.size()).first->second;
    layout.brokers.push_back({.id = id, .rack = rack, .leaves = image.is_draining(id)});
  }
  layout.partitions.reserve(image.partition_count());
  size_t ordinal = 0;
  for (const metadata::TopicPtr& topic : image.topics()) {
    for (const Partition& partition : topic->partitions) {
      const size_t copies = partition.replicas.size() - partition.removing.size();
      layout.partitions.push_back({ordinal, target_of(partition), copies, true});
    }
    ++ordinal;
  }
  return layout;
}

Moves moves_of(const Image& image, Layout layout) {
  std::vector<Replicas> targets = plan_layout(layout);
  Moves moves;
  size_t next = 0;
  each_partition(image, [&](const Topic& topic, int32_t index, const Partition& /*partition*/) {
    Replicas& from = layout.partitions[next].replicas;
    Replicas& to = targets[next++];
    if (from != to) moves.push_back({{topic.id, index}, std::move(from), std::move(to)});
    return true;
  });
  return moves;
}

Moves plan_replication_factor(const Image& image, std::string_view name, int16_t factor) {
  Layout layout = layout_of(image);
  layout.evens_leaders = false;
  for (Layout::Broker& broker : layout.brokers) broker.shunned = !image.is_eligible(broker.id);
  auto planned = layout.partitions.begin();
  each_partition(image, [&](const Topic& topic, int32_t /*index*/, const Partition& partition) {
    if (topic.name == name && std::cmp_not_equal(planned->copies, factor)) {
      planned->copies = static_cast<size_t>(factor);
      planned->pinned = false;
      planned->lagging = without(partition.replicas, joined(partition.isr, partition.elr));
    }
    ++planned;
    return true;
  });
  return moves_of(image, std::move(layout));
}

// The broker without which the partition cannot get to `target`, if one is down.
BrokerId awaited_broker(const Image& image, const Partition& partition, const Replicas& target) {
  Replicas down = target;
  std::erase_if(down, [&](BrokerId id) { return image.is_eligible(id); });
  if (down.empty()) return {};
  const Replicas absent = without(down, without(partition.replicas, partition.adding));
  if (!absent.empty()) return absent.front();
  const auto needed = std::min(static_cast<size_t>(partition.min_isr), target.size());
  return target.size() - down.size() < needed ? down.front() : BrokerId();
}

std::string obstacle_to(const Image& image, const Topic& topic, int32_t index, const Replicas& target) {
  const Partition& partition = *topic.find_partition(index);
  if (!image.is_live(partition.leader)) return fmt::format("{}-{} has no leader", topic.name, index);
  const BrokerId awaited = awaited_broker(image, partition, target);
  return awaited.valid() ? fmt::format("broker {} is down", awaited) : std::string();
}

// Counts the partitions that `is_left(topic, partition, has a move)` picks, and finds what holds one up.
template <typename IsLeft>
void take_stock(const Image& image, MoveReport& report, IsLeft is_left) {
  auto move = report.moves.begin();
  each_partition(image, [&](const Topic& topic, int32_t index, const Partition& partition) {
    const bool planned = move != report.moves.end() && move->partition == PartitionId{topic.id, index};
    const Replicas* to = planned ? &(move++)->to : nullptr;
    if (!is_left(topic, partition, planned)) return true;
    ++report.remaining;
    if (!report.obstacle.empty()) return true;
    const Replicas target = planned ? *to : target_of(partition);
    report.obstacle = any_draining(image, target) && target.size() > image.staying_brokers()
                          ? fmt::format("{} has more replicas than there are brokers to stay", topic.name)
                          : obstacle_to(image, topic, index, target);
    return true;
  });
}

}  // namespace

Moves plan_duties(const Image& image) {
  if (image.duties().empty()) return {};
  Layout layout = layout_of(image);
  bool all_have_racks = true;
  for (Layout::Broker& broker : layout.brokers) {
    broker.receives = is_receiving(image.duty(broker.id));
    layout.mends_racks |= image.duty(broker.id) == Duty::balancing;
    all_have_racks &= broker.leaves || image.find_broker(broker.id)->rack.has_value();
  }
  layout.mends_racks &= all_have_racks;
  const size_t staying = image.staying_brokers();
  auto planned = layout.partitions.begin();
  each_partition(image, [&](const Topic& topic, int32_t /*index*/, const Partition& partition) {
    planned->pinned = partition.reassigning() && !any_draining(image, planned->replicas);
    // They grew with the cluster, and so they shrink with it.
    if (metadata::is_internal_topic(topic.name)) planned->copies = std::min(planned->copies, staying);
    ++planned;
    return true;
  });
  return moves_of(image, std::move(layout));
}

MoveReport report_moves(metadata::ImagePtr image, const Image& supposed, const MoveRequest& request) {
  MoveReport report{std::move(image)};
  if (request.goal == MoveGoal::replication_factor) {
    report.moves = plan_replication_factor(supposed, request.topic, request.replication_factor);
    take_stock(supposed, report, [&](const Topic& topic, const Partition& partition, bool planned) {
      const bool is_moving = topic.name == request.topic && partition.reassigning();
      report.under_way |= is_moving;
      return planned || is_moving;
    });
    return report;
  }
  report.moves = plan_duties(supposed);
  if (request.goal == MoveGoal::drain) {
    report.under_way = report.image->is_draining(request.broker);
    take_stock(supposed, report, [&](const Topic& /*topic*/, const Partition& partition, bool /*planned*/) {
      return contains(partition.replicas, request.broker);
    });
  } else {
    report.under_way = std::ranges::any_of(report.image->duties(),
                                           [](const auto& entry) { return is_receiving(entry.second); });
    take_stock(supposed, report, [&](const Topic& /*topic*/, const Partition& partition, bool planned) {
      return planned || is_for_a_duty(supposed, partition);
    });
  }
  return report;
}

size_t moves_in_progress(const Image& image) {
  size_t count = 0;
  each_partition(image, [&](const Topic& /*topic*/, int32_t /*index*/, const Partition& partition) {
    if (partition.reassigning() && is_for_a_duty(image, partition)) ++count;
    return true;
  });
  return count;
}

bool begin_moves(Draft& draft, const config::BrokerConfig& config, Moves& moves, const Replicas& unready) {
  PartitionEdits edits(draft, config);
  const Image& image = edits.image();
  auto room = int64_t{config.replica_balance_max_moves} - static_cast<int64_t>(moves_in_progress(image));
  size_t begun = 0;
  // True if the move is done with, one way or the other.
  std::erase_if(moves, [&](const Move& move) {
    const Topic* topic = image.find_topic(move.partition.topic);
    const Partition* now = topic != nullptr ? topic->find_partition(move.partition.index) : nullptr;
    if (now == nullptr) return true;
    // A new order or a new target adds no reassignment.
    const bool takes_room = !now->reassigning() && !std::ranges::is_permutation(move.from, move.to);
    if (takes_room && room <= 0) return false;
    const bool is_drain = any_draining(image, move.from);
    if (target_of(*now) != move.from || (now->reassigning() && !is_drain)) return true;
    if (!is_drain && without(move.to, unready) != move.to) return false;
    if (!image.is_live(now->leader) || awaited_broker(image, *now, move.to).valid()) return false;
    Partition next = *now;
    if (!reassign(next, move.to) || !edits.put(*topic, move.partition.index, std::move(next))) return false;
    room -= takes_room ? 1 : 0;
    ++begun;
    return true;
  });
  edits.finish();
  return begun > 0;
}

Result<> check_replication_factor(const Image& image, const config::BrokerConfig& config,
                                  const std::string& topic, int16_t factor) {
  const Topic* found = image.find_topic(topic);
  if (found == nullptr) return unknown_topic(topic);
  const size_t brokers = image.staying_brokers();
  if (factor < 1 || std::cmp_greater(factor, brokers)) {
    return fail(Errc::invalid_replication_factor,
                "The replication factor must be from 1 to the {} brokers that take replicas; it is {}.",
                brokers, factor);
  }
  if (metadata::is_internal_topic(topic) &&
      std::cmp_less(factor, std::min(internal_replication_factor(config, topic), brokers))) {
    return fail(
        Errc::invalid_replication_factor,
        "Topic '{}' would grow again at once: first lower its replication factor in the brokers' settings.",
        topic);
  }
  for (const Partition& partition : found->partitions) {
    if (!partition.reassigning() || std::cmp_equal(target_of(partition).size(), factor)) continue;
    return fail(Errc::reassignment_in_progress,
                "Topic '{}' is being reassigned: wait for that, or cancel it with kafka-reassign-partitions.",
                topic);
  }
  return {};
}

Result<Progress> change_replication_factor(Draft& draft, const config::BrokerConfig& config,
                                           const std::string& topic, int16_t factor) {
  MILLRACE_TRY(check_replication_factor(draft.image(), config, topic, factor));
  const Moves moves = plan_replication_factor(draft.image(), topic, factor);
  if (moves.empty()) return Progress::done;
  PartitionEdits edits(draft, config);
  const Topic& found = *edits.image().find_topic(topic);
  Progress progress = Progress::done;
  for (const Move& move : moves) {
    Partition next = *found.find_partition(move.partition.index);
    MILLRACE_TRY(reassign(next, move.to));
    if (edits.put(found, move.partition.index, std::move(next))) continue;
    progress = Progress::more;
    break;
  }
  edits.finish();
  draft.set_needs_reconcile(true);
  if (progress == Progress::done)
    draft.report(fmt::format("changing the replication factor of topic {} to {}", topic, factor));
  return progress;
}

}  // namespace millrace::controller
