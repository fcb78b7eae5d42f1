#include "cli/topic.h"

#include <algorithm>
#include <set>

#include "cli/cluster_moves.h"
#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "cli/topic_offsets.h"
#include "cli/topic_view.h"
#include "client/outcome.h"
#include "config/text.h"

namespace millrace::cli {
namespace {

using client::topic_subject;

// Each command takes some of these.
struct Options {
  kit::ClientFlags client;
  kit::Consent consent;
  std::string name;
  std::vector<std::string> names;
  std::optional<int32_t> partitions;
  std::optional<int32_t> replicas;
  std::vector<std::string> configs;
  std::vector<std::string> unset;
  bool all = false;
  bool if_needed = false;
  bool no_wait = false;
  Destination destination;
};

Settings parse_configs(const std::vector<std::string>& texts) {
  Settings configs;
  for (const std::string& text : texts) {
    const auto [name, value] = kit::split_setting("--config", text);
    configs[name] = kit::plain_value(name, value);
  }
  return configs;
}

// False if it was there already, and may be.
bool create(Admin& admin, const NewTopic& topic, bool may_exist) {
  try {
    admin.create_topic(topic);
    return true;
  } catch (const ClientError& error) {
    if (error.kind() != ClientError::Kind::already_exists) throw;
    if (!may_exist) throw std::runtime_error(topic_subject(topic.name) + " already exists");
    return false;
  }
}

std::optional<int16_t> replicas_of(const Options& options) {
  if (!options.replicas) return std::nullopt;
  if (*options.replicas < 1 || *options.replicas > INT16_MAX)
    throw kit::UsageError("--replicas must be from 1 to the number of brokers");
  return static_cast<int16_t>(*options.replicas);
}

int create_topics(const Options& options) {
  if (options.partitions.value_or(1) < 1) throw kit::UsageError("--partitions must be 1 or more");
  NewTopic wanted{.partitions = options.partitions,
                  .replicas = replicas_of(options),
                  .configs = parse_configs(options.configs)};
  Admin admin = patient_admin(options.client);
  for (const std::string& name : options.names) {
    wanted.name = name;
    const bool created = create(admin, wanted, options.if_needed);
    const TopicInfo topic = admin.describe_topic(name);
    const int64_t partitions = std::ssize(topic.partitions);
    const int64_t replicas = partitions == 0 ? 0 : std::ssize(topic.partitions.front().replicas);
    if (options.client.json) {
      kit::print_json(kit::JsonObject{
          {"topic", name}, {"created", created}, {"partitions", partitions}, {"replicas", replicas}});
    } else {
      kit::say(fmt::format("{} {} with {} and {}.", created ? "Created" : "Found", topic_subject(name),
                           kit::counted(partitions, "partition"), kit::counted(replicas, "replica")));
    }
  }
  return kit::kSuccess;
}

using Changes = std::map<std::string, std::optional<std::string>>;

Changes parse_changes(const Options& options) {
  const Settings configs = parse_configs(options.configs);
  Changes changes(configs.begin(), configs.end());
  for (const std::string& text : options.unset) {
    const std::string name = config::lowercase(config::trim(text));
    if (configs.contains(name)) throw kit::UsageError(config::in_quotes(name) + " is both set and unset");
    changes[name] = std::nullopt;
  }
  if (changes.empty() && !options.partitions && !options.replicas)
    throw kit::UsageError("give --config, --unset, --partitions or --replicas");
  return changes;
}

// Brokers let a config that does not exist be unset, which would hide a misspelling.
void check_unset_names(Admin& admin, const std::string& topic, const Changes& changes) {
  std::vector<std::string> known;
  for (const Config& config : admin.describe_configs(Resource::topic, topic)) known.push_back(config.name);
  for (const auto& [name, value] : changes) {
    if (value || std::ranges::binary_search(known, name)) continue;
    throw_with_suggestion({ClientError::Kind::invalid, config::in_quotes(name) + " is not a topic's config"},
                          name, known);
  }
}

int alter_topic(const Options& options) {
  const Changes changes = parse_changes(options);
  const std::optional<int16_t> replicas = replicas_of(options);
  const std::string about = topic_subject(options.name);
  const auto say = [&](const std::string& line) { options.client.json ? void() : kit::say(line); };
  Admin admin = patient_admin(options.client);
  const auto had = static_cast<int32_t>(find_topic(admin, options.name).partitions.size());
  const int32_t partitions = options.partitions.value_or(had);
  if (partitions < had)
    throw std::runtime_error(
        fmt::format("{} has {}, and cannot lose any", about, kit::counted(had, "partition")));
  if (!options.unset.empty()) check_unset_names(admin, options.name, changes);
  if (replicas) check_replication_factor(options.client, options.name, *replicas);

  if (!changes.empty()) admin.alter_configs(Resource::topic, options.name, changes);
  kit::JsonObject configs;
  for (const auto& [name, value] : changes) {
    configs[name] = kit::or_null(value);
    say(value ? fmt::format("Set {}={} on {}.", name, *value, about)
              : fmt::format("Unset {} on {}.", name, about));
  }
  if (partitions > had) {
    admin.grow_topic(options.name, partitions);
    say(fmt::format("Grew {} from {} to {} partitions. Keys may now go to other partitions.", about, had,
                    partitions));
  } else if (options.partitions) {
    say(fmt::format("Left {} with its {}.", about, kit::counted(had, "partition")));
  }
  kit::JsonObject result{{"topic", options.name}, {"partitions", partitions}, {"configs", configs}};
  if (replicas) {
    say(change_replication_factor(options.client, options.name, *replicas, !options.no_wait));
    result["replicas"] = int64_t{*replicas};
  }
  if (options.client.json) kit::print_json(result);
  return kit::kSuccess;
}

// Each name once. A misspelled one throws, before anything is deleted.
std::vector<TopicInfo> topics_to_delete(Admin& admin, const Options& options) {
  std::vector<TopicInfo> topics;
  for (const std::string& name : std::set(options.names.begin(), options.names.end())) {
    try {
      topics.push_back(find_topic(admin, name));
    } catch (const ClientError& error) {
      if (!options.if_needed || error.kind() != ClientError::Kind::not_found) throw;
      continue;
    }
    if (topics.back().internal)
      throw std::runtime_error(topic_subject(name) + " is internal; brokers need it");
  }
  return topics;
}

int delete_topics(const Options& options) {
  Admin admin = patient_admin(options.client);
  const std::vector<TopicInfo> topics = topics_to_delete(admin, options);
  if (topics.empty()) return kit::kSuccess;
  std::vector<std::string> names;
  names.reserve(topics.size());
  for (const TopicInfo& topic : topics) names.push_back(config::in_quotes(topic.name));
  const bool agreed = options.consent.given(fmt::format(
      "Delete {} {} with every record?", names.size() == 1 ? "topic" : "topics", fmt::join(names, ", ")));
  for (const TopicInfo& topic : topics) {
    if (agreed) admin.delete_topic(topic.name);
    const int64_t partitions = std::ssize(topic.partitions);
    if (options.client.json) {
      kit::print_json(
          kit::JsonObject{{"topic", topic.name}, {"partitions", partitions}, {"dry_run", !agreed}});
    } else {
      kit::say(fmt::format("{} {} with its {}.", agreed ? "Deleted" : "Would delete",
                           topic_subject(topic.name), kit::counted(partitions, "partition")));
    }
  }
  return kit::kSuccess;
}

// Brokers refuse too, but only with "policy violation".
void require_delete_policy(Admin& admin, const std::string& topic) {
  for (const Config& config : admin.describe_configs(Resource::topic, topic)) {
    if (config.name != "cleanup.policy" || config.value != "compact") continue;
    throw std::runtime_error(topic_subject(topic) +
                             " is only compacted; to trim it, set cleanup.policy=compact,delete");
  }
}

int trim_topic(const Options& options) {
  options.destination.check(false);
  Admin admin = patient_admin(options.client);
  const auto partitions = options.destination.partitions_of(find_topic(admin, options.name));
  require_delete_policy(admin, options.name);
  const Offsets beginnings = admin.offsets_at(partitions, kBeginning);
  Offsets cuts;
  int64_t count = 0;
  kit::Table table({"PARTITION", "BEGINNING", "NEW-BEGINNING"});
  kit::JsonArray rows;
  for (const auto& [partition, target] : options.destination.resolve(admin, partitions, {})) {
    const int64_t from = beginnings.at(partition);
    if (target > from) cuts[partition] = target;
    count += std::max<int64_t>(target - from, 0);
    table.add({cell(partition.partition), cell(from), cell(target)});
    rows.push_back(kit::JsonObject{{"partition", partition.partition}, {"from", from}, {"to", target}});
  }
  if (!options.client.json) table.print();

  // Compaction and transactions leave offsets that hold no record.
  const std::string what =
      fmt::format("up to {} of {}", kit::counted(count, "record"), topic_subject(options.name));
  const bool agreed = !cuts.empty() && options.consent.given(fmt::format("Delete {}?", what));
  if (agreed) admin.delete_records(cuts);
  if (options.client.json) {
    kit::print_json(
        kit::JsonObject{{"topic", options.name}, {"partitions", rows}, {"dry_run", options.consent.dry_run}});
  } else {
    kit::say(cuts.empty() ? "Nothing to delete."
                          : fmt::format("{} {}.", agreed ? "Deleted" : "Would delete", what));
  }
  return kit::kSuccess;
}

void add_create(kit::Command& command, Options& options) {
  command.option("topics", options.names, "Their names").required();
  command.option("-p,--partitions", options.partitions, "Else the brokers' default");
  command.option("-r,--replicas", options.replicas, "Else the brokers' default");
  command.option("-c,--config", options.configs, "A config, such as retention.ms=7d").shown_as("KEY=VALUE");
  command.flag("--if-not-exists", options.if_needed, "Leave a topic that exists as it is");
  command.footer(
      "Example: millrace topic create orders -p 6 -r 3 -c retention.ms=7d -c segment.bytes=256MiB");
  command.runs([&options] { return create_topics(options); });
}

void add_list(kit::Command& command, Options& options) {
  command.flag("-a,--all", options.all, "Internal topics too");
  command.runs([&options] {
    Admin admin(options.client.settings());
    return list_topics(admin, options.all, options.client.json);
  });
}

void add_describe(kit::Command& command, Options& options) {
  command.option("topic", options.name, "Its name").required().shown_as("TOPIC");
  command.flag("-a,--all", options.all, "Every config, inherited or not");
  command.runs([&options] {
    Admin admin(options.client.settings());
    return describe_topic(admin, options.name, options.all, options.client.json);
  });
}

void add_alter(kit::Command& command, Options& options) {
  command.option("topic", options.name, "Its name").required().shown_as("TOPIC");
  command.option("-c,--config", options.configs, "A config to set, such as retention.ms=7d")
      .shown_as("KEY=VALUE");
  command.option("--unset", options.unset, "A config to inherit again").shown_as("KEY");
  command.option("-p,--partitions", options.partitions, "The number to grow to");
  const kit::Argument replicas =
      command.option("-r,--replicas", options.replicas, "The new replication factor");
  command.flag("--no-wait", options.no_wait, "Do not wait for new replicas to catch up").needs(replicas);
  command.runs([&options] { return alter_topic(options); });
}

void add_delete(kit::Command& command, Options& options) {
  command.option("topics", options.names, "Their names").required().shown_as("TOPIC");
  command.flag("--if-exists", options.if_needed, "Pass over a topic that does not exist");
  kit::add_consent_flags(command, options.consent);
  command.runs([&options] { return delete_topics(options); });
}

void add_trim(kit::Command& command, Options& options) {
  command.option("topic", options.name, "Its name").required().shown_as("TOPIC");
  options.destination.add_options(command, false);
  kit::add_consent_flags(command, options.consent);
  command.footer("Example: millrace topic trim orders --to-time 7d");
  command.runs([&options] { return trim_topic(options); });
}

}  // namespace

void add_topic_commands(kit::Command& root) {
  kit::Command& topic = root.subcommand("topic", "Create, list, describe, alter, delete or trim topics");
  auto& options = topic.keep<Options>();
  const auto add = [&](const char* name, const char* help, void (*add_own)(kit::Command&, Options&)) {
    kit::Command& command = topic.subcommand(name, help);
    add_own(command, options);
    kit::add_client_flags(command, options.client);
  };
  add("create", "Create topics", add_create);
  add("list", "List topics", add_list);
  add("describe", "Show a topic's partitions, offsets and configs", add_describe);
  add("alter", "Change a topic's configs or replicas, or add partitions", add_alter);
  add("delete", "Delete topics", add_delete);
  add("trim", "Delete a topic's oldest records", add_trim);
}

}  // namespace millrace::cli
