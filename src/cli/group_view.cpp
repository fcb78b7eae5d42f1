#include "cli/group_view.h"

#include <algorithm>
#include <set>

#include "cli/kit/json.h"
#include "cli/kit/progress.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/topic_offsets.h"

namespace millrace::cli {
namespace {

// The ends of partitions, as far as they can be had. When a leader cannot be reached the rest is worth all
// the more, so the error waits until that has been printed.
class Ends {
 public:
  Ends(Admin& admin, const std::set<TopicPartition>& partitions) {
    if (partitions.empty()) return;
    try {
      std::vector<TopicPartition> asked;
      for (const TopicInfo& topic : admin.list_topics()) {
        std::ranges::copy_if(led_partitions(topic), std::back_inserter(asked),
                             [&](const TopicPartition& partition) { return partitions.contains(partition); });
      }
      ends_ = admin.offsets_at(asked, kEnd);
    } catch (const ClientError&) {
      trouble_ = std::current_exception();
    }
  }

  std::optional<int64_t> of(const TopicPartition& partition) const { return offset_of(ends_, partition); }

  std::optional<int64_t> lag(const TopicPartition& partition, std::optional<int64_t> committed) const {
    const std::optional<int64_t> end = of(partition);
    return end && committed ? std::optional(std::max<int64_t>(*end - *committed, 0)) : std::nullopt;
  }

  // Nothing if there is no commit, or if a part of the sum is not known.
  std::optional<int64_t> lag(const Offsets& committed) const {
    int64_t total = 0;
    for (const auto& [partition, offset] : committed) {
      const std::optional<int64_t> part = lag(partition, offset);
      if (!part) return std::nullopt;
      total += *part;
    }
    return committed.empty() ? std::nullopt : std::optional(total);
  }

  void throw_any_trouble() const {
    if (trouble_) std::rethrow_exception(trouble_);
  }

 private:
  Offsets ends_;
  std::exception_ptr trouble_;
};

// Each partition that has a commit or an owner, with that owner or null.
using Owners = std::map<TopicPartition, const GroupInfo::Member*>;

Owners owners_in(const GroupInfo& group, const Offsets& committed) {
  Owners owners;
  for (const auto& [partition, offset] : committed) owners[partition] = nullptr;
  for (const GroupInfo::Member& member : group.members) {
    for (const TopicPartition& partition : member.partitions) owners[partition] = &member;
  }
  return owners;
}

kit::JsonObject json_summary(const GroupInfo& group, std::optional<int64_t> lag) {
  return {{"group", group.name},
          {"state", group.state},
          {"protocol", group.protocol},
          {"coordinator", group.coordinator},
          {"lag", kit::or_null(lag)}};
}

void print_as_json(const GroupInfo& group, const Offsets& committed, const Ends& ends) {
  kit::JsonArray members;
  for (const GroupInfo::Member& member : group.members) {
    members.push_back(kit::JsonObject{{"member", member.id},
                                      {"instance_id", kit::or_null(member.instance_id)},
                                      {"client_id", member.client_id},
                                      {"host", member.host}});
  }
  kit::JsonArray partitions;
  for (const auto& [partition, owner] : owners_in(group, committed)) {
    const std::optional<int64_t> offset = offset_of(committed, partition);
    partitions.push_back(kit::JsonObject{{"topic", partition.topic},
                                         {"partition", partition.partition},
                                         {"committed", kit::or_null(offset)},
                                         {"end", kit::or_null(ends.of(partition))},
                                         {"lag", kit::or_null(ends.lag(partition, offset))},
                                         {"member", owner != nullptr ? kit::Json(owner->id) : kit::Json()}});
  }
  kit::JsonObject all = json_summary(group, ends.lag(committed));
  all["assignor"] = group.assignor;
  all["members"] = std::move(members);
  all["partitions"] = std::move(partitions);
  kit::print_json(all);
}

void print_as_text(const GroupInfo& group, const Offsets& committed, const Ends& ends) {
  kit::Table summary;
  summary.add({"Group", group.name});
  summary.add({"State", group.state});
  summary.add({"Protocol", group.protocol});
  summary.add({"Assignor", group.assignor});
  summary.add({"Coordinator", cell(group.coordinator)});
  summary.add({"Members", cell(std::ssize(group.members))});
  summary.add({"Lag", cell(ends.lag(committed))});
  summary.print();

  if (const Owners owners = owners_in(group, committed); !owners.empty()) {
    kit::Table table({"TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"});
    for (const auto& [partition, owner] : owners) {
      const std::optional<int64_t> offset = offset_of(committed, partition);
      table.add({partition.topic, cell(partition.partition), cell(offset), cell(ends.of(partition)),
                 cell(ends.lag(partition, offset)), owner != nullptr ? owner->id : ""});
    }
    kit::say("");
    table.print();
  }
  if (!group.members.empty()) {
    kit::Table table({"MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"});
    for (const GroupInfo::Member& member : group.members) {
      table.add({member.id, member.instance_id.value_or(""), member.client_id, member.host,
                 cell(std::ssize(member.partitions))});
    }
    kit::say("");
    table.print();
  }
}

// Kafka's share groups keep no offsets of this kind.
Offsets offsets_if_any(Admin& admin, const GroupInfo& group) {
  return group.protocol == "share" ? Offsets() : admin.group_offsets(group.name);
}

}  // namespace

GroupInfo find_group(Admin& admin, const std::string& name) {
  try {
    return admin.describe_group(name);
  } catch (const ClientError& error) {
    if (error.kind() != ClientError::Kind::not_found) throw;
    std::vector<std::string> names;
    for (const GroupInfo& group : admin.list_groups()) names.push_back(group.name);
    throw_with_suggestion(error, name, names);
  }
}

int list_groups(Admin& admin, bool json) {
  const std::vector<GroupInfo> groups = admin.list_groups();
  std::vector<Offsets> committed;
  std::set<TopicPartition> partitions;
  for (kit::Progress progress; const GroupInfo& group : groups) {
    progress.show(fmt::format("Reading the offsets of group {} of {}", committed.size() + 1, groups.size()));
    for (const auto& [partition, offset] : committed.emplace_back(offsets_if_any(admin, group)))
      partitions.insert(partition);
  }
  const Ends ends(admin, partitions);
  kit::Table table({"GROUP", "STATE", "PROTOCOL", "COORDINATOR", "LAG"});
  for (size_t i = 0; i < groups.size(); ++i) {
    const GroupInfo& group = groups[i];
    const std::optional<int64_t> lag = ends.lag(committed[i]);
    json ? kit::print_json(json_summary(group, lag))
         : table.add({group.name, group.state, group.protocol, cell(group.coordinator), cell(lag)});
  }
  if (!json) table.print();
  ends.throw_any_trouble();
  return kit::kSuccess;
}

int describe_group(Admin& admin, const std::string& name, bool json) {
  const GroupInfo group = find_group(admin, name);
  const Offsets committed = admin.group_offsets(name);
  std::set<TopicPartition> partitions;
  for (const auto& [partition, owner] : owners_in(group, committed)) partitions.insert(partition);
  const Ends ends(admin, partitions);
  json ? print_as_json(group, committed, ends) : print_as_text(group, committed, ends);
  ends.throw_any_trouble();
  return kit::kSuccess;
}

}  // namespace millrace::cli
