#include "cli/pipes/arguments.h"

#include "config/text.h"
#include "config/value.h"

namespace millrace::cli {

kit::Argument add_key_type(kit::Command& command, const KeyType*& target, const std::string& help) {
  const auto take = [&target](const std::string& name) { target = or_usage_error(find_key_type(name)); };
  return command.parsed_option("--key-type", take, help + ": " + key_type_names()).shown_as("TYPE");
}

kit::Argument add_number(kit::Command& command, const std::string& names, std::optional<int64_t>& target,
                         int64_t least, const std::string& help) {
  const auto take = [&target, least](const std::string& text) {
    target = config::parse_integer(config::trim(text));
    if (!target || *target < least) {
      throw kit::UsageError(fmt::format("{} is not a whole number from {}", config::in_quotes(text), least));
    }
  };
  return command.parsed_option(names, take, help).shown_as("N");
}

int32_t count_partitions(Admin& admin, const std::string& topic) {
  try {
    return static_cast<int32_t>(admin.describe_topic(topic).partitions.size());
  } catch (const ClientError& error) {
    if (error.kind() != ClientError::Kind::not_found) throw;
  }
  const std::vector<TopicInfo> topics = admin.list_topics();
  std::vector<std::string_view> names;
  names.reserve(topics.size());
  for (const TopicInfo& other : topics) names.push_back(other.name);
  const std::string_view meant = config::nearest(topic, names);
  throw ClientError(
      ClientError::Kind::not_found,
      fmt::format("topic {} does not exist{}", config::in_quotes(topic),
                  meant.empty() ? "; millrace topic create makes one" : config::did_you_mean(meant)));
}

Result<> check_partition(const std::string& topic, int64_t partition, int32_t count) {
  if (partition < count) return {};
  return fail(Errc::not_found, "topic {} has no partition {}: its last is {}", config::in_quotes(topic),
              partition, count - 1);
}

}  // namespace millrace::cli
