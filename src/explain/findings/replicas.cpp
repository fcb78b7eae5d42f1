// Why a partition is offline, below its min ISR, or short of replicas.
#include <set>

#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

using Numbers = std::vector<int32_t>;

bool has(const Numbers& numbers, int32_t number) {
  return std::ranges::find(numbers, number) != numbers.end();
}

// Millrace refuses writes below its default reserve, and takes them again at a quarter more.
bool is_nearly_full(const Folder& folder) {
  constexpr int64_t kLargestReserve = 256 << 20;
  return folder.free_bytes >= 0 &&
         folder.free_bytes < std::min(folder.total_bytes / 20, kLargestReserve) / 4 * 5;
}

// What keeps a broker's replica from serving.
enum class Ailment { down, offline, full, unanswering, lagging };

std::optional<Ailment> ailment_of(const TopicFacts& facts, int32_t index, int32_t id) {
  const PartitionFacts& partition = facts.partitions.at(index);
  const auto broker = facts.brokers.find(id);
  if (broker == facts.brokers.end()) return Ailment::down;
  if (has(partition.state.offline, id)) return Ailment::offline;
  if (const Folder* folder = broker->second.folder_of(index); folder != nullptr && is_nearly_full(*folder))
    return Ailment::full;
  if (broker->second.trouble) return Ailment::unanswering;
  // Without a leader there is nothing to lag behind.
  if (has(partition.state.in_sync, id) || has(partition.adding, id) || partition.state.leader < 0)
    return std::nullopt;
  return Ailment::lagging;
}

std::vector<TopicPartition> names_of(const TopicFacts& facts, const Numbers& indexes) {
  std::vector<TopicPartition> names;
  for (const int32_t index : indexes) names.push_back({facts.question.topic, index});
  return names;
}

// ", with 1 MiB of the leader's 3 MiB", or nothing.
std::string copied_by(const TopicFacts& facts, int32_t id, const Numbers& indexes) {
  const auto bytes_at = [&](int32_t broker, int32_t index) -> std::optional<int64_t> {
    const auto found = facts.brokers.find(broker);
    if (found == facts.brokers.end() || found->second.trouble) return std::nullopt;
    const Folder* folder = found->second.folder_of(index);
    return folder != nullptr ? folder->replica_bytes.at(index) : 0;
  };
  int64_t copied = 0;
  int64_t whole = 0;
  for (const int32_t index : indexes) {
    const auto own = bytes_at(id, index);
    const auto leaders = bytes_at(facts.partitions.at(index).state.leader, index);
    if (!own || !leaders) return "";
    copied += *own;
    whole += *leaders;
  }
  return fmt::format(", with {} of the leader's {}", volume(copied), volume(whole));
}

std::vector<std::string> folders_of(const BrokerFacts& broker, bool (*matches)(const Folder&)) {
  std::vector<std::string> paths;
  for (const Folder& folder : broker.folders) {
    if (matches(folder))
      paths.push_back(folder.failed ? folder.path
                                    : fmt::format("{} ({} free)", folder.path, volume(folder.free_bytes)));
  }
  return paths;
}

Finding cause(const TopicFacts& facts, int32_t id, Ailment ailment, const Numbers& indexes) {
  const std::string where = numbered("partition", indexes);
  const auto finding = [&](std::string code, std::string text, std::string fix) {
    return Finding{Severity::problem, std::move(code), std::move(text), std::move(fix),
                   names_of(facts, indexes)};
  };
  switch (ailment) {
    case Ailment::down:
      return finding(
          "broker_down",
          fmt::format("Broker {} is down, or cut off from the controller. It has a replica of {}.", id,
                      where),
          fmt::format("Start broker {0}, and it catches up by itself. If it is running, check that "
                      "the others can reach its advertised.listeners. If it is gone for good, "
                      "run `millrace cluster drain {0}`, or on Kafka kafka-reassign-partitions.sh.",
                      id));
    case Ailment::offline: {
      const auto failed =
          folders_of(facts.brokers.at(id), [](const Folder& folder) { return folder.failed; });
      return finding(
          "folder_failed",
          fmt::format("Broker {} is running, but its replica of {} is offline{}.", id, where,
                      failed.empty() ? " after a storage error" : ": it cannot use " + listed(failed)),
          fmt::format("The log of broker {} names the error. Stop it, repair the disk or take the folder out "
                      "of log.dirs, and start it. It copies what it lacks from the leaders.",
                      id));
    }
    case Ailment::full:
      return finding(
          "disk_full",
          fmt::format("Broker {} is running out of space for {}, in {}. A full folder takes no writes.", id,
                      where, listed(folders_of(facts.brokers.at(id), is_nearly_full))),
          "Free space on that disk, or lower retention.ms or retention.bytes of its largest topics.");
    case Ailment::unanswering:
      return finding(
          "broker_unreachable",
          fmt::format("Broker {} has a replica of {} and counts as live, but does not answer from here: {}",
                      id, where, ended(*facts.brokers.at(id).trouble)),
          "Run `millrace explain connection`.");
    case Ailment::lagging:
      return finding(
          "follower_lagging",
          fmt::format("Broker {} is running, but is behind in {}{}.", id, where,
                      copied_by(facts, id, indexes)),
          fmt::format("After a restart, wait for it to catch up. If it does not, look in its log, at its "
                      "disk, and at whether broker {} can reach the leader's advertised address.",
                      id));
  }
  std::unreachable();
}

void find_causes(const TopicFacts& facts, Findings& findings) {
  std::map<std::pair<int32_t, Ailment>, Numbers> ailing;
  for (const auto& [index, partition] : facts.partitions) {
    for (const int32_t id : partition.state.replicas) {
      if (const auto ailment = ailment_of(facts, index, id)) ailing[{id, *ailment}].push_back(index);
    }
  }
  for (const auto& [what, indexes] : ailing)
    findings.push_back(cause(facts, what.first, what.second, indexes));
}

Finding offline(const TopicFacts& facts, const Numbers& complete, const Numbers& indexes) {
  const std::string last_resort =
      "If that data is lost, `kafka-leader-election.sh --election-type unclean` elects any running replica, "
      "which can lose acknowledged records.";
  return {Severity::problem, "partition_offline",
          fmt::format("{} {} no leader, so nobody can read or write there: no replica that is known to have "
                      "every record is available.",
                      capitalised(numbered("partition", indexes)), indexes.size() == 1 ? "has" : "have"),
          complete.empty()
              ? "Bring back all of its replicas, so that the longest log can be chosen. " + last_resort
              : fmt::format("Bring back {}{}, which had every record. {}",
                            complete.size() > 1 ? "one of " : "", numbered("broker", complete), last_resort),
          names_of(facts, indexes)};
}

void find_effects(const TopicFacts& facts, Findings& findings) {
  std::map<Numbers, Numbers> leaderless;  // By the brokers that could lead.
  Numbers below_min;
  Numbers short_of_replicas;
  for (const auto& [index, partition] : facts.partitions) {
    const TopicInfo::Partition& state = partition.state;
    const int64_t settled = std::ssize(state.replicas) - std::ssize(partition.adding);
    const auto is_missing = [&](int32_t id) { return !has(state.in_sync, id) && !has(partition.adding, id); };
    if (state.leader < 0) {
      std::set<int32_t> complete(state.in_sync.begin(), state.in_sync.end());
      complete.insert(partition.eligible.begin(), partition.eligible.end());
      leaderless[{complete.begin(), complete.end()}].push_back(index);
    } else if (std::ssize(state.in_sync) < std::min(facts.min_in_sync, settled)) {
      below_min.push_back(index);
    } else if (std::ranges::any_of(state.replicas, is_missing)) {
      short_of_replicas.push_back(index);
    }
  }
  for (const auto& [complete, indexes] : leaderless) findings.push_back(offline(facts, complete, indexes));
  if (!below_min.empty()) {
    findings.push_back(
        {Severity::problem, "below_min_isr",
         fmt::format("Fewer replicas of {} are in sync than min.insync.replicas={} asks for. Writes with "
                     "acks=all are refused, and others stay hidden from consumers.",
                     numbered("partition", below_min), facts.min_in_sync),
         fmt::format("Bring a replica back, as below. To write meanwhile, at the risk of losing those "
                     "records, run {}.",
                     alter_command(facts, "min.insync.replicas=1")),
         names_of(facts, below_min)});
  }
  if (!short_of_replicas.empty()) {
    findings.push_back(
        {Severity::problem, "under_replicated",
         fmt::format("Not every replica of {} is in sync. Reads and writes go on, with less to spare.",
                     numbered("partition", short_of_replicas)),
         "Bring the replica back, as below.", names_of(facts, short_of_replicas)});
  }
}

void find_moves(const TopicFacts& facts, Findings& findings) {
  std::map<std::pair<Numbers, Numbers>, Numbers> moves;
  for (const auto& [index, partition] : facts.partitions) {
    if (!partition.adding.empty() || !partition.removing.empty())
      moves[{partition.adding, partition.removing}].push_back(index);
  }
  for (const auto& [move, indexes] : moves) {
    const auto& [adding, removing] = move;
    std::vector<std::string> steps;
    for (const int32_t id : adding)
      steps.push_back(fmt::format("broker {} is being added{}", id, copied_by(facts, id, indexes)));
    if (!removing.empty()) steps.push_back(fmt::format("{} will be dropped", numbered("broker", removing)));
    findings.push_back(
        {Severity::note, "reassigning",
         fmt::format("A reassignment of {} is under way: {}.", numbered("partition", indexes), listed(steps)),
         "It ends once the new replicas are in sync. `kafka-reassign-partitions.sh --cancel` undoes it.",
         names_of(facts, indexes)});
  }
}

}  // namespace

void find_replica_trouble(const TopicFacts& facts, Findings& findings) {
  find_effects(facts, findings);
  find_causes(facts, findings);
  find_moves(facts, findings);
}

}  // namespace millrace::explain
