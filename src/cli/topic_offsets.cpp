#include "cli/topic_offsets.h"

#include <algorithm>

#include "cli/kit/units.h"
#include "client/outcome.h"
#include "config/text.h"
#include "config/value.h"

namespace millrace::cli {
namespace {

std::vector<int32_t> parse_partitions(const std::string& text) {
  std::vector<int32_t> numbers;
  for (const std::string_view item : config::split_list(text)) {
    const int64_t number = config::parse_integer(item).value_or(-1);
    if (number < 0 || number > INT32_MAX)
      throw kit::UsageError(config::in_quotes(item) + " is not a partition");
    numbers.push_back(static_cast<int32_t>(number));
  }
  // An empty variable in a script must not come to mean every partition.
  if (numbers.empty()) throw kit::UsageError("it names no partition");
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

}  // namespace

Admin patient_admin(const kit::ClientFlags& flags) {
  // The file may be a pipe, so it is read only once.
  const std::string timeout = "default.api.timeout.ms";
  const std::string patient = "60000";
  const Settings settings = flags.settings({{timeout, patient}});
  Settings brisk = settings;
  if (brisk[timeout] == patient) brisk[timeout] = kit::ClientFlags().settings()[timeout];
  Admin(brisk).describe_cluster();
  return Admin(settings);
}

void throw_with_suggestion(const ClientError& error, std::string_view name,
                           const std::vector<std::string>& names) {
  const std::string_view nearest = config::nearest(name, {names.begin(), names.end()});
  throw ClientError(error.kind(), error.what() + config::did_you_mean(nearest), error.broker_code());
}

TopicInfo find_topic(Admin& admin, const std::string& name) {
  try {
    return admin.describe_topic(name);
  } catch (const ClientError& error) {
    if (error.kind() != ClientError::Kind::not_found) throw;
    std::vector<std::string> names;
    for (const TopicInfo& topic : admin.list_topics()) names.push_back(topic.name);
    throw_with_suggestion(error, name, names);
  }
}

std::vector<TopicPartition> led_partitions(const TopicInfo& topic) {
  std::vector<TopicPartition> led;
  for (size_t index = 0; index < topic.partitions.size(); ++index) {
    if (topic.partitions[index].leader >= 0) led.push_back({topic.name, static_cast<int32_t>(index)});
  }
  return led;
}

std::optional<int64_t> offset_of(const Offsets& offsets, const TopicPartition& partition) {
  const auto found = offsets.find(partition);
  return found == offsets.end() ? std::nullopt : std::optional(found->second);
}

std::string cell(std::optional<int64_t> number) { return number ? std::to_string(*number) : ""; }

void Destination::add_options(kit::Command& command, bool backwards) {
  if (backwards) command.flag("--to-beginning", beginning, "To the first record that is kept");
  command.flag("--to-end", end, "To after the last record");
  command.option("--to-offset", offset, "To this offset, in each partition");
  const auto take_time = [this](const std::string& text) { time = kit::parse_time(text, kit::now_millis()); };
  command
      .parsed_option("--to-time", take_time, "To the first record from then: 2026-03-01T12:30Z, or 2h (ago)")
      .shown_as("TIME");
  if (backwards) command.option("--by", shift, "Forward by this many offsets, or back if negative");
  const auto take_partitions = [this](const std::string& text) { partitions = parse_partitions(text); };
  command.parsed_option("-p,--partitions", take_partitions, "Only these partitions").shown_as("N,...");
}

void Destination::check(bool backwards) const {
  if (beginning + end + offset.has_value() + time.has_value() + shift.has_value() != 1) {
    throw kit::UsageError(backwards ? "give one of --to-beginning, --to-end, --to-offset, --to-time and --by"
                                    : "give one of --to-end, --to-offset and --to-time");
  }
  if (offset.value_or(0) < 0) throw kit::UsageError("--to-offset must be 0 or more");
}

std::vector<TopicPartition> Destination::partitions_of(const TopicInfo& topic) const {
  const auto count = static_cast<int32_t>(topic.partitions.size());
  if (!partitions.empty() && partitions.back() >= count) {
    throw std::runtime_error(fmt::format("{} has no partition {}; its last is {}",
                                         client::topic_subject(topic.name), partitions.back(), count - 1));
  }
  std::vector<TopicPartition> chosen;
  for (int32_t index = 0; index < count; ++index) {
    if (partitions.empty() || std::ranges::binary_search(partitions, index))
      chosen.push_back({topic.name, index});
  }
  return chosen;
}

Offsets Destination::resolve(Admin& admin, const std::vector<TopicPartition>& chosen,
                             const Offsets& current) const {
  if (!offset && !shift) return admin.offsets_at(chosen, time.value_or(end ? kEnd : kBeginning));
  const Offsets beginnings = admin.offsets_at(chosen, kBeginning);
  Offsets targets = admin.offsets_at(chosen, kEnd);
  for (auto& [partition, target] : targets) {
    const int64_t last = target;
    if (offset > last) {
      throw std::runtime_error(
          fmt::format("{} ends at offset {}, before {}", client::subject(partition), last, *offset));
    }
    const std::optional<int64_t> from = offset ? offset : offset_of(current, partition);
    if (!from) throw std::runtime_error(client::subject(partition) + " has no committed offset to move from");
    target =
        std::max(*from + std::min(shift.value_or(0), last - *from), std::min(beginnings.at(partition), last));
  }
  return targets;
}

}  // namespace millrace::cli
