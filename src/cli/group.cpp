#include "cli/group.h"

#include <algorithm>
#include <set>

#include "cli/group_view.h"
#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/topic_offsets.h"
#include "client/outcome.h"

namespace millrace::cli {
namespace {

using client::group_subject;

// Each command takes some of these.
struct Options {
  kit::ClientFlags client;
  kit::Consent consent;
  std::string name;
  std::vector<std::string> topics;
  Destination destination;
};

// Brokers refuse too. This spares the question, and makes a dry run tell the truth.
void require_no_members(const GroupInfo& group) {
  if (group.members.empty()) return;
  throw std::runtime_error(fmt::format("{} has {}; stop its consumers first", group_subject(group.name),
                                       kit::counted(std::ssize(group.members), "member")));
}

// With topics named, a group may be given its place before it first runs.
bool check_group_to_seek(Admin& admin, const Options& options) {
  try {
    require_no_members(find_group(admin, options.name));
    return true;
  } catch (const ClientError& error) {
    if (error.kind() != ClientError::Kind::not_found || options.topics.empty()) throw;
    return false;
  }
}

std::vector<TopicPartition> partitions_to_seek(Admin& admin, const Options& options,
                                               const Offsets& committed) {
  std::set<std::string> topics(options.topics.begin(), options.topics.end());
  if (topics.empty()) {
    for (const auto& [partition, offset] : committed) topics.insert(partition.topic);
  }
  if (topics.empty())
    throw kit::UsageError(group_subject(options.name) + " has no offsets; name a topic with --topic");
  std::vector<TopicPartition> partitions;
  for (const std::string& topic : topics)
    std::ranges::move(options.destination.partitions_of(find_topic(admin, topic)),
                      std::back_inserter(partitions));
  // A shift has nothing to count from in the others. Those that were named are left in, to be reported.
  if (options.destination.shift && options.destination.partitions.empty()) {
    std::erase_if(partitions,
                  [&](const TopicPartition& partition) { return !committed.contains(partition); });
    if (partitions.empty())
      throw std::runtime_error(group_subject(options.name) + " has no offsets there to move from");
  }
  return partitions;
}

int seek_group(const Options& options) {
  options.destination.check(true);
  Admin admin = patient_admin(options.client);
  const bool exists = check_group_to_seek(admin, options);
  const Offsets committed = admin.group_offsets(options.name);
  const Offsets targets =
      options.destination.resolve(admin, partitions_to_seek(admin, options, committed), committed);

  kit::Table table({"TOPIC", "PARTITION", "COMMITTED", "NEW"});
  kit::JsonArray rows;
  for (const auto& [partition, target] : targets) {
    const std::optional<int64_t> from = offset_of(committed, partition);
    table.add({partition.topic, cell(partition.partition), cell(from), cell(target)});
    rows.push_back(kit::JsonObject{{"topic", partition.topic},
                                   {"partition", partition.partition},
                                   {"from", kit::or_null(from)},
                                   {"to", target}});
  }
  if (!options.client.json) table.print();

  const std::string what = fmt::format("{}{} in {}", exists ? "" : "the new ", group_subject(options.name),
                                       kit::counted(std::ssize(targets), "partition"));
  const bool agreed = options.consent.given(fmt::format("Move {}?", what));
  if (agreed) admin.set_group_offsets(options.name, targets);
  if (options.client.json) {
    kit::print_json(kit::JsonObject{{"group", options.name}, {"partitions", rows}, {"dry_run", !agreed}});
  } else {
    kit::say(fmt::format("{} {}.", agreed ? "Moved" : "Would move", what));
  }
  return kit::kSuccess;
}

// The partitions whose offsets go: those of `topics`, or all.
std::vector<TopicPartition> partitions_to_forget(Admin& admin, const Options& options) {
  std::vector<TopicPartition> partitions;
  std::set<std::string> missing(options.topics.begin(), options.topics.end());
  for (const auto& [partition, offset] : admin.group_offsets(options.name)) {
    if (!options.topics.empty() && std::ranges::count(options.topics, partition.topic) == 0) continue;
    partitions.push_back(partition);
    missing.erase(partition.topic);
  }
  if (missing.empty()) return partitions;
  throw std::runtime_error(fmt::format("{} has no offsets for {}", group_subject(options.name),
                                       client::topic_subject(*missing.begin())));
}

int delete_group(const Options& options) {
  Admin admin = patient_admin(options.client);
  const GroupInfo group = find_group(admin, options.name);
  const bool whole = options.topics.empty();
  if (whole) require_no_members(group);
  const std::vector<TopicPartition> partitions = partitions_to_forget(admin, options);
  const std::string offsets = kit::counted(std::ssize(partitions), "committed offset");
  const std::string what = whole ? fmt::format("{} with its {}", group_subject(group.name), offsets)
                                 : fmt::format("{} of {}", offsets, group_subject(group.name));
  const bool agreed = options.consent.given(fmt::format("Delete {}?", what));
  if (agreed) whole ? admin.delete_group(group.name) : admin.delete_group_offsets(group.name, partitions);
  if (options.client.json) {
    kit::print_json(kit::JsonObject{
        {"group", group.name}, {"whole_group", whole}, {"offsets", partitions.size()}, {"dry_run", !agreed}});
  } else {
    kit::say(fmt::format("{} {}.", agreed ? "Deleted" : "Would delete", what));
  }
  return kit::kSuccess;
}

}  // namespace

void add_group_commands(kit::Command& root) {
  kit::Command& group = root.subcommand("group", "List, describe, move or delete consumer groups");
  auto& options = group.keep<Options>();

  kit::Command& list = group.subcommand("list", "List groups, with their lag");
  list.runs([&options] {
    Admin admin(options.client.settings());
    return list_groups(admin, options.client.json);
  });

  kit::Command& describe = group.subcommand("describe", "Show a group's members, offsets and lag");
  describe.runs([&options] {
    Admin admin(options.client.settings());
    return describe_group(admin, options.name, options.client.json);
  });

  kit::Command& seek = group.subcommand("seek", "Move the offsets of a group that has no members");
  seek.option("-t,--topic", options.topics, "Else every topic that it has offsets for").shown_as("TOPIC");
  options.destination.add_options(seek, true);
  seek.footer("Example: millrace group seek billing --topic orders --to-time 2h");
  seek.runs([&options] { return seek_group(options); });

  kit::Command& remove = group.subcommand("delete", "Delete a group that has no members");
  remove.option("-t,--topic", options.topics, "Delete only its offsets for this topic").shown_as("TOPIC");
  remove.runs([&options] { return delete_group(options); });

  for (kit::Command* command : {&describe, &seek, &remove})
    command->option("group", options.name, "Its name").required().shown_as("GROUP");
  for (kit::Command* command : {&seek, &remove}) kit::add_consent_flags(*command, options.consent);
  for (kit::Command* command : {&list, &describe, &seek, &remove})
    kit::add_client_flags(*command, options.client);
}

}  // namespace millrace::cli
