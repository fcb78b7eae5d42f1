#include "controller/planner.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

// Brokers and partitions go by their places in the layout's lists.
namespace millrace::controller {
namespace {

constexpr size_t kNobody = SIZE_MAX;

struct Seat {
  size_t broker = kNobody;
  bool placed = false;  // It has to be copied anyway, so it may go anywhere at no further cost.
};

using Seats = std::vector<Seat>;

// What is evened out: a replica, or a partition's preferred leadership.
struct Unit {
  size_t partition = 0;
  size_t seat = 0;
};

// Moves units from the brokers with most to those with at least two fewer, until none can go there, even
// by way of other brokers.
class Leveller {
 public:
  struct Rules {
    std::function<size_t&(Unit)> holder;
    std::function<bool(Unit, size_t broker)> allows;
  };

  // Each broker offers its units in the order given. `loads` also counts those that cannot move.
  Leveller(Rules rules, const std::vector<Unit>& units, std::vector<int64_t>& loads,
           std::vector<size_t> takers)
      : rules_(std::move(rules)), loads_(loads), takers_(std::move(takers)), offers_(loads.size()) {
    for (const Unit unit : units) offers_[rules_.holder(unit)].push_back(unit);
  }

  void run() {
    // A move can free another replica of its partition, which the cursors may have passed.
    while (pass()) {
    }
  }

 private:
  using Path = std::vector<size_t>;  // From the taker back to the giver.

  bool pass() {
    cursors_.assign(loads_.size() * loads_.size(), 0);
    std::vector<size_t> givers;
    givers.reserve(loads_.size());
    for (size_t broker = 0; broker < loads_.size(); ++broker) givers.push_back(broker);
    bool moved = false;
    while (!givers.empty()) {
      const auto fullest =
          std::ranges::max_element(givers, {}, [&](size_t broker) { return loads_[broker]; });
      if (shift_along(shortest_path(*fullest))) {
        moved = true;
      } else {
        givers.erase(fullest);
      }
    }
    return moved;
  }

  std::optional<Unit> offer(size_t from, size_t to) {
    for (size_t& cursor = cursors_[(from * loads_.size()) + to]; cursor < offers_[from].size(); ++cursor) {
      const Unit unit = offers_[from][cursor];
      if (rules_.holder(unit) == from && rules_.allows(unit, to)) return unit;
    }
    return std::nullopt;
  }

  Path shortest_path(size_t giver) {
    const auto is_needy = [&](size_t broker) { return loads_[broker] + 2 <= loads_[giver]; };
    if (std::ranges::none_of(takers_, is_needy)) return {};
    std::vector<size_t> previous(loads_.size(), kNobody);
    for (std::deque<size_t> reached{giver}; !reached.empty(); reached.pop_front()) {
      const size_t from = reached.front();
      size_t best = kNobody;
      for (const size_t to : takers_) {
        if (is_needy(to) && (best == kNobody || loads_[to] < loads_[best]) && offer(from, to)) best = to;
      }
      if (best != kNobody) {
        Path path{best};
        for (size_t step = from; step != kNobody; step = previous[step]) path.push_back(step);
        return path;
      }
      for (const size_t to : takers_) {
        if (to == giver || previous[to] != kNobody || !offer(from, to)) continue;
        previous[to] = from;
        reached.push_back(to);
      }
    }
    return {};
  }

  // All the steps or none. Two of them may have counted on one partition.
  bool shift_along(const Path& path) {
    std::vector<Unit> shifted;
    while (shifted.size() + 1 < path.size()) {
      const size_t to = path[shifted.size()];
      const std::optional<Unit> unit = offer(path[shifted.size() + 1], to);
      if (!unit) {
        for (; !shifted.empty(); shifted.pop_back()) shift(shifted.back(), path[shifted.size()]);
        return false;
      }
      shift(*unit, to);
      shifted.push_back(*unit);
    }
    return !shifted.empty();
  }

  void shift(Unit unit, size_t to) {
    --loads_[std::exchange(rules_.holder(unit), to)];
    ++loads_[to];
    offers_[to].push_back(unit);
  }

  const Rules rules_;
  std::vector<int64_t>& loads_;
  const std::vector<size_t> takers_;
  std::vector<std::vector<Unit>> offers_;
  std::vector<size_t> cursors_;  // For each pair of brokers: the offers before it are no use.
};

// From 0 to 1, and far from that of the neighbouring numbers.
double scatter(size_t number) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return static_cast<double>((number * kGoldenRatio) >> 32U) / static_cast<double>(uint64_t{1} << 32U);
}

class Planner {
 public:
  explicit Planner(const Layout& layout);

  std::vector<Replicas> run();

 private:
  const Layout::Broker& broker(size_t index) const { return layout_.brokers[index]; }
  bool is_movable(size_t partition) const { return !seats_[partition].empty(); }
  bool holds(size_t partition, size_t holder) const {
    return std::ranges::count(seats_[partition], holder, &Seat::broker) > 0;
  }
  int64_t rack_mates(size_t partition, size_t candidate) const;
  size_t best_home(size_t partition) const;
  void seat(size_t partition, size_t position, size_t holder);
  void shrink(size_t partition);
  void fill(size_t partition);
  void mend_racks(size_t partition);
  std::vector<Unit> in_proportion(std::vector<Unit> units, const Leveller::Rules& rules) const;
  void level_replicas(bool only_placed);
  void level_leaders(bool only_changed);
  Replicas replicas_of(size_t partition) const;

  const Layout& layout_;
  std::vector<Seats> seats_;  // Empty for a partition that is pinned.
  std::vector<int64_t> replica_counts_;
  std::vector<int64_t> pinned_leader_counts_;
};

Planner::Planner(const Layout& layout)
    : layout_(layout), replica_counts_(layout.brokers.size()), pinned_leader_counts_(layout.brokers.size()) {
  std::map<BrokerId, size_t> indexes;
  for (const Layout::Broker& each : layout.brokers) indexes.emplace(each.id, indexes.size());
  seats_.reserve(layout.partitions.size());
  for (const Layout::Partition& partition : layout.partitions) {
    Seats& seats = seats_.emplace_back();
    seats.reserve(partition.replicas.size());
    for (const BrokerId id : partition.replicas) {
      const auto found = indexes.find(id);
      if (found == indexes.end()) continue;
      seats.push_back({found->second});
      ++replica_counts_[found->second];
    }
    if (seats.empty() || (!partition.pinned && seats.size() == partition.replicas.size())) continue;
    ++pinned_leader_counts_[seats.front().broker];
    seats.clear();
  }
}

// How many of the partition's replicas stay in the candidate's rack.
int64_t Planner::rack_mates(size_t partition, size_t candidate) const {
  return std::ranges::count_if(seats_[partition], [&](const Seat& seat) {
    return !broker(seat.broker).leaves && broker(seat.broker).rack == broker(candidate).rack;
  });
}

size_t Planner::best_home(size_t partition) const {
  size_t best = kNobody;
  std::tuple<bool, int64_t, int64_t> best_cost;
  for (size_t candidate = 0; candidate < layout_.brokers.size(); ++candidate) {
    if (broker(candidate).leaves || holds(partition, candidate)) continue;
    const std::tuple cost{broker(candidate).shunned, rack_mates(partition, candidate),
                          replica_counts_[candidate]};
    if (best != kNobody && cost >= best_cost) continue;
    best = candidate;
    best_cost = cost;
  }
  return best;
}

void Planner::seat(size_t partition, size_t position, size_t holder) {
  Seats& seats = seats_[partition];
  if (position == seats.size()) {
    seats.emplace_back();
  } else {
    --replica_counts_[seats[position].broker];
  }
  seats[position] = {holder, true};
  ++replica_counts_[holder];
}

void Planner::shrink(size_t partition) {
  Seats& seats = seats_[partition];
  const Layout::Partition& wanted = layout_.partitions[partition];
  while (seats.size() > std::max<size_t>(wanted.copies, 1)) {
    const auto worst = std::ranges::max_element(seats, {}, [&](const Seat& seat) {
      const Layout::Broker& holder = broker(seat.broker);
      return std::tuple{holder.leaves, contains(wanted.lagging, holder.id),
                        rack_mates(partition, seat.broker), &seat != &seats.front(),
                        replica_counts_[seat.broker]};
    });
    --replica_counts_[worst->broker];
    seats.erase(worst);
  }
}

// A replica for which there is no home stays where it is.
void Planner::fill(size_t partition) {
  const Seats& seats = seats_[partition];
  for (size_t position = 0; position < layout_.partitions[partition].copies; ++position) {
    if (position < seats.size() && !broker(seats[position].broker).leaves) continue;
    const size_t home = best_home(partition);
    if (home == kNobody) return;
    seat(partition, position, home);
  }
}

void Planner::mend_racks(size_t partition) {
  const Seats& seats = seats_[partition];
  while (true) {
    const auto crowded = std::ranges::max_element(seats, {}, [&](const Seat& seat) {
      return std::pair{rack_mates(partition, seat.broker), replica_counts_[seat.broker]};
    });
    const int64_t mates = rack_mates(partition, crowded->broker);
    const size_t home = mates > 1 ? best_home(partition) : kNobody;
    if (home == kNobody || rack_mates(partition, home) + 2 > mates) return;
    seat(partition, static_cast<size_t>(crowded - seats.begin()), home);
  }
}

// Orders units so that any first part of a broker's has that part of each topic.
std::vector<Unit> Planner::in_proportion(std::vector<Unit> units, const Leveller::Rules& rules) const {
  const auto topic_of = [&](Unit unit) { return layout_.partitions[unit.partition].topic; };
  std::vector<std::pair<double, Unit>> ranked;
  ranked.reserve(units.size());
  std::vector<size_t> totals(layout_.brokers.size());
  std::vector<size_t> seen(layout_.brokers.size());
  for (auto next = units.begin(); next != units.end();) {
    const size_t topic = topic_of(*next);
    const std::span run(next,
                        std::find_if(next, units.end(), [&](Unit unit) { return topic_of(unit) != topic; }));
    next += std::ssize(run);
    for (const Unit unit : run) ++totals[rules.holder(unit)];
    for (const Unit unit : run) {
      const size_t holder = rules.holder(unit);
      const double place = static_cast<double>(seen[holder]++) + scatter((topic * totals.size()) + holder);
      ranked.emplace_back(place / static_cast<double>(totals[holder]), unit);
    }
    for (const Unit unit : run) totals[rules.holder(unit)] = seen[rules.holder(unit)] = 0;
  }
  std::ranges::sort(ranked, {}, [](const auto& each) {
    return std::tuple{each.first, each.second.partition, each.second.seat};
  });
  std::ranges::transform(ranked, units.begin(), &std::pair<double, Unit>::second);
  return units;
}

void Planner::level_replicas(bool only_placed) {
  Leveller::Rules rules{
      .holder = [this](Unit unit) -> size_t& { return seats_[unit.partition][unit.seat].broker; },
      .allows =
          [this](Unit unit, size_t to) {
            const Seat& seat = seats_[unit.partition][unit.seat];
            if ((!seat.placed && !broker(to).receives) || holds(unit.partition, to)) return false;
            return broker(to).rack == broker(seat.broker).rack ||
                   rack_mates(unit.partition, to) < rack_mates(unit.partition, seat.broker);
          }};
  std::vector<Unit> units;
  bool any_placed = false;
  for (size_t partition = 0; partition < seats_.size(); ++partition) {
    for (size_t position = 0; position < seats_[partition].size(); ++position) {
      const bool placed = seats_[partition][position].placed;
      any_placed |= placed;
      if (placed || !only_placed) units.push_back({partition, position});
    }
  }
  std::vector<size_t> takers;
  for (size_t index = 0; index < layout_.brokers.size(); ++index) {
    const Layout::Broker& each = broker(index);
    if (!each.leaves && !each.shunned && (any_placed || each.receives)) takers.push_back(index);
  }
  Leveller(rules, in_proportion(std::move(units), rules), replica_counts_, std::move(takers)).run();
}

void Planner::level_leaders(bool only_changed) {
  std::vector<size_t> leaders(seats_.size(), kNobody);
  std::vector<int64_t> counts = pinned_leader_counts_;
  std::vector<Unit> units;
  for (size_t partition = 0; partition < seats_.size(); ++partition) {
    if (!is_movable(partition)) continue;
    ++counts[leaders[partition] = seats_[partition].front().broker];
    const bool is_open = std::ranges::any_of(seats_[partition], [&](const Seat& seat) {
      const bool is_new = !contains(layout_.partitions[partition].replicas, broker(seat.broker).id);
      return is_new || (!only_changed && broker(seat.broker).receives);
    });
    if (is_open) units.push_back({partition});
  }
  std::vector<size_t> takers;
  for (size_t index = 0; index < layout_.brokers.size(); ++index) {
    if (!broker(index).leaves) takers.push_back(index);
  }
  const Leveller::Rules rules{.holder = [&](Unit unit) -> size_t& { return leaders[unit.partition]; },
                              .allows = [this](Unit unit, size_t to) { return holds(unit.partition, to); }};
  Leveller(rules, in_proportion(units, rules), counts, std::move(takers)).run();
  for (const Unit unit : units) {
    Seats& seats = seats_[unit.partition];
    const auto leader = std::ranges::find(seats, leaders[unit.partition], &Seat::broker);
    std::rotate(seats.begin(), leader, leader + 1);
  }
}

Replicas Planner::replicas_of(size_t partition) const {
  if (!is_movable(partition)) return layout_.partitions[partition].replicas;
  Replicas replicas;
  replicas.reserve(seats_[partition].size());
  for (const Seat& seat : seats_[partition]) replicas.push_back(broker(seat.broker).id);
  return replicas;
}

// At each stage, what costs nothing more comes first.
std::vector<Replicas> Planner::run() {
  for (size_t partition = 0; partition < seats_.size(); ++partition) {
    if (!is_movable(partition)) continue;
    shrink(partition);
    fill(partition);
    if (layout_.mends_racks) mend_racks(partition);
  }
  const bool any_receives = std::ranges::any_of(layout_.brokers, &Layout::Broker::receives);
  level_replicas(/*only_placed=*/true);
  if (any_receives) level_replicas(/*only_placed=*/false);
  if (layout_.evens_leaders) level_leaders(/*only_changed=*/true);
  if (layout_.evens_leaders && any_receives) level_leaders(/*only_changed=*/false);
  std::vector<Replicas> targets;
  targets.reserve(seats_.size());
  for (size_t partition = 0; partition < seats_.size(); ++partition)
    targets.push_back(replicas_of(partition));
  return targets;
}

}  // namespace

std::vector<Replicas> plan_layout(const Layout& layout) { return Planner(layout).run(); }

}  // namespace millrace::controller
