// Why a group has records that it has not read.
#include <set>

#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

// One partition is skewed if it lags by this much, and by so many times more than any other of its topic.
constexpr int64_t kSkewFloor = 100;
constexpr int64_t kSkewFactor = 4;

enum class Condition {
  fine,
  uncommitted,
  unassigned,
  overtaken,
  past_end,
  blocked,
  unread,
  unwatched,
  stuck,
  behind
};

using Names = std::vector<TopicPartition>;

int64_t lag_of(const Progress& progress) {
  return progress.committed ? std::max<int64_t>(progress.extent.end - progress.next, 0) : 0;
}

// Sorts a group's partitions by what ails them, and words each sort.
class LagReader {
 public:
  LagReader(const GroupFacts& facts, Findings& findings) : facts_(facts), findings_(findings) {
    for (const GroupInfo::Member& member : facts.info.members) {
      for (const TopicPartition& partition : member.partitions) owners_[partition] = member.id;
    }
    for (const auto& [name, partition] : facts.partitions)
      sorted_[condition_of(name, partition)].push_back(name);
  }

  void read() {
    find_idle_members();
    if (!facts_.leaderless.empty()) add_leaderless();
    for (const auto& [condition, names] : sorted_) describe(condition, names);
  }

 private:
  Condition condition_of(const TopicPartition& name, const GroupFacts::Partition& partition) const {
    const auto& [before, now] = partition;
    const bool has_members = !facts_.info.members.empty();
    if (!now.committed) return now.extent.end > now.extent.start ? Condition::uncommitted : Condition::fine;
    if (has_members && !is_rebalancing(facts_.info) && !owners_.contains(name))
      return lag_of(now) > 0 ? Condition::unassigned : Condition::fine;
    if (*now.committed < now.extent.start) return Condition::overtaken;
    if (*now.committed > now.extent.end) return Condition::past_end;
    const bool moved = now.committed != before.committed;
    if (now.next >= before.extent.end) return Condition::fine;
    // Consumers that assign themselves partitions commit without being members.
    if (!has_members && !moved) return Condition::unread;
    if (now.next >= now.extent.stable && is_blocked(name)) return Condition::blocked;
    if (facts_.watched_ms == 0) return Condition::unwatched;
    return moved ? Condition::behind : Condition::stuck;
  }

  void describe(Condition condition, const Names& names) {
    switch (condition) {
      case Condition::fine:
        return;
      case Condition::uncommitted:
        return add(Severity::note, "no_commit", names,
                   fmt::format("It has committed nothing for {}, so its lag there is unknown.", named(names)),
                   "Unless it keeps offsets elsewhere, commit: a member that restarts goes where "
                   "auto.offset.reset says.");
      case Condition::unassigned:
        return add(
            Severity::note, "unassigned", names,
            fmt::format("No member reads {}, where it has offsets and lags by {}.", named(names),
                        lag_in(names)),
            "Subscribe to the topic again. If it is no longer wanted, its offsets expire by themselves.");
      case Condition::overtaken:
        return add_overtaken(names);
      case Condition::past_end:
        return add(Severity::problem, "commit_past_end", names,
                   fmt::format("Its commit is past the end of {}: {} against {}. The log was cut back, or "
                               "the offset was set by hand.",
                               named(names), *at(names[0]).committed, at(names[0]).extent.end),
                   fmt::format("Stop its members and run {}, or new records below the commit may be skipped.",
                               seek_command("end", names)));
      case Condition::blocked:
        return add_blocked(names);
      case Condition::unread:
        return add(
            Severity::problem, "no_members", names,
            fmt::format("It has no members, so nobody reads the {} waiting in {}.{}", lag_in(names),
                        named(names), oldest_in(names)),
            fmt::format("Start its consumers. If it is no longer needed, run `millrace group delete {}`.",
                        shell_word(facts_.info.name)));
      case Condition::unwatched:
        add(Severity::note, "lag", names,
            fmt::format("It lags by {} in {}.{}", lag_in(names), named(names), oldest_in(names)), "");
        return find_skew(names);
      case Condition::stuck:
        return add_stuck(names);
      case Condition::behind:
        add_behind(names);
        return find_skew(names);
    }
  }

  void find_idle_members() {
    if (!facts_.reads_partitions || is_rebalancing(facts_.info)) return;
    std::vector<std::string> idle;
    for (const GroupInfo::Member& member : facts_.info.members) {
      if (member.partitions.empty()) idle.push_back(member_called(facts_.info, member.id));
    }
    if (idle.empty()) return;
    if (owners_.empty()) {
      return add(Severity::problem, "nothing_assigned", {},
                 "No member has a partition, so the topics that they subscribe to probably do not exist.",
                 "Compare the names that they subscribe to with `millrace topic list`.");
    }
    const bool too_many = facts_.info.members.size() > owners_.size();
    // A spare member does no harm until the others cannot keep up.
    add(sorted_.contains(Condition::behind) ? Severity::problem : Severity::note, "idle_members", {},
        fmt::format(
            "It has {} for {}, and {} {} nothing to read.", amount(std::ssize(facts_.info.members), "member"),
            amount(std::ssize(owners_), "partition"), listed(idle), idle.size() == 1 ? "has" : "have"),
        too_many ? "A partition has one reader, so more members add no speed. Add partitions with `millrace "
                   "topic alter TOPIC --partitions N`, which moves keys, or run fewer members."
                 : "Give all members the same topics, and an assignor that evens out across topics, which "
                   "range does not.");
  }

  void add_leaderless() {
    add(Severity::problem, "partition_offline", facts_.leaderless,
        fmt::format("It cannot read {}, for lack of a leader.", named(facts_.leaderless)),
        fmt::format("Run `millrace explain topic {}`.", facts_.leaderless[0].topic));
  }

  void add_overtaken(const Names& names) {
    int64_t missed = 0;
    for (const TopicPartition& name : names) missed += at(name).extent.start - *at(name).committed;
    add(Severity::problem, "commit_expired", names,
        fmt::format("Retention or a trim has passed its commit in {}, and deleted {} that it had not read. A "
                    "member goes on where auto.offset.reset says; `latest` skips what is left too.",
                    named(names), amount(missed, "record")),
        fmt::format("To read what is left, stop its members and run {}. Raise the topic's retention.ms or "
                    "retention.bytes to outlast the longest pause.",
                    seek_command("beginning", names)));
  }

  void add_blocked(const Names& names) {
    std::vector<OpenTransaction> blocking;
    for (const OpenTransaction& each : facts_.transactions) {
      if (std::ranges::binary_search(names, each.partition)) blocking.push_back(each);
    }
    std::ranges::move(blocking_transactions(blocking, 0), std::back_inserter(findings_));
  }

  void add_stuck(const Names& names) {
    std::map<std::string, Names> by_owner;
    for (const TopicPartition& name : names)
      by_owner[owners_.contains(name) ? owners_.at(name) : ""].push_back(name);
    for (const auto& [owner, held] : by_owner) {
      const Progress& first = at(held[0]);
      add(Severity::problem, "stuck", held,
          fmt::format("{} committed nothing in {} for {}, with {} waiting.{}",
                      owner.empty() ? "It" : capitalised(member_called(facts_.info, owner)),
                      span(facts_.watched_ms), named(held), lag_in(held), oldest_in(held)),
          fmt::format("See whether it is paused, blocked, or failing on one record: `millrace consume {} "
                      "--partition {} --offset {} --count 1` shows the next. If it only commits rarely, look "
                      "again with a longer --watch.",
                      held[0].topic, held[0].partition, first.next));
    }
  }

  void add_behind(const Names& names) {
    int64_t read = 0;
    int64_t written = 0;
    for (const TopicPartition& name : names) {
      const auto& [before, now] = facts_.partitions.at(name);
      read += *now.committed - before.committed.value_or(now.extent.start);
      written += now.extent.end - before.extent.end;
    }
    const bool has_room = std::ranges::any_of(
        facts_.info.members, [](const auto& member) { return member.partitions.size() > 1; });
    add(Severity::problem, "behind", names,
        fmt::format(
            "It lags by {} in {}.{} In {} it got through {} while {} arrived, so it is {}catching up.",
            lag_in(names), named(names), oldest_in(names), span(facts_.watched_ms), amount(read, "record"),
            amount(written, "record"), read > written ? "" : "not "),
        has_room ? "Add members, up to one for each partition, or make them faster."
                 : "Make its consumers faster, or add partitions and members for them.");
  }

  void find_skew(const Names& names) {
    std::set<std::string> topics;
    for (const TopicPartition& name : names) topics.insert(name.topic);
    for (const std::string& topic : topics) {
      Names all;
      for (auto next = facts_.partitions.lower_bound({topic, 0});
           next != facts_.partitions.end() && next->first.topic == topic; ++next)
        all.push_back(next->first);
      std::ranges::sort(all, std::greater(), [&](const TopicPartition& name) { return lag_of(at(name)); });
      if (all.size() < 2 || !std::ranges::binary_search(names, all[0])) continue;
      if (lag_of(at(all[0])) >= kSkewFloor && lag_of(at(all[0])) / kSkewFactor >= lag_of(at(all[1])))
        add_skew(all);
    }
  }

  // `all` are the partitions of a topic, with the one that lags most first.
  void add_skew(const Names& all) {
    const auto size_of = [&](const TopicPartition& name) {
      return at(name).extent.end - at(name).extent.start;
    };
    const TopicPartition& worst = all[0];
    int64_t next_largest = 0;
    for (size_t index = 1; index < all.size(); ++index)
      next_largest = std::max(next_largest, size_of(all[index]));
    const bool is_hot = size_of(worst) / 2 >= next_largest;
    const std::string owner =
        owners_.contains(worst) ? member_called(facts_.info, owners_.at(worst)) : "its consumer";
    add(Severity::problem, "skewed", {worst},
        fmt::format("{} lags by {}, and no other by more than {}. {}", capitalised(named({worst})),
                    lag_in({worst}), lag_in({all[1]}),
                    is_hot ? fmt::format("It holds {} and the next largest {}, so producers favour it.",
                                         amount(size_of(worst), "record"), amount(next_largest, "record"))
                           : fmt::format("It holds no more than its share, so {} is slow.", owner)),
        is_hot ? "More members will not help. Look for one busy key or a fixed partition in the producers, "
                 "and spread it."
               : "Look at that consumer's host and log.");
  }

  const Progress& at(const TopicPartition& name) const { return facts_.partitions.at(name).after; }

  bool is_blocked(const TopicPartition& name) const {
    return std::ranges::find(facts_.transactions, name, &OpenTransaction::partition) !=
           facts_.transactions.end();
  }

  std::string lag_in(const Names& names) const {
    int64_t lag = 0;
    for (const TopicPartition& name : names) lag += lag_of(at(name));
    return amount(lag, "record");
  }

  // A sentence with a space before it, or nothing.
  std::string oldest_in(const Names& names) const {
    int64_t oldest = facts_.now_ms;
    for (const TopicPartition& name : names) {
      if (at(name).next_timestamp >= 0) oldest = std::min(oldest, at(name).next_timestamp);
    }
    return oldest < facts_.now_ms ? fmt::format(" The oldest is {} old.", span(facts_.now_ms - oldest)) : "";
  }

  // It names partitions, since the group's place in the others is right.
  std::string seek_command(std::string_view to, const Names& names) const {
    return fmt::format("`millrace group seek {} --to-{} --topic {} --partitions {}`{}",
                       shell_word(facts_.info.name), to, names[0].topic, names[0].partition,
                       names.size() > 1 ? ", and the same for the others" : "");
  }

  void add(Severity severity, std::string code, Names names, std::string text, std::string fix) {
    findings_.push_back({severity, std::move(code), std::move(text), std::move(fix), std::move(names)});
  }

  const GroupFacts& facts_;
  Findings& findings_;
  std::map<TopicPartition, std::string> owners_;
  std::map<Condition, Names> sorted_;
};

}  // namespace

void find_lag(const GroupFacts& facts, Findings& findings) { LagReader(facts, findings).read(); }

}  // namespace millrace::explain
