#include "client/consumer/options.h"

#include <algorithm>

#include "config/text.h"
#include "protocol/types.h"

namespace millrace::client {
namespace {

ReadingRules reading_rules(const ClientSettings& settings) {
  ReadingRules rules;
  rules.max_records = static_cast<size_t>(settings.number("max.poll.records"));
  rules.max_expanded_batch =
      std::max(rules.max_expanded_batch, static_cast<size_t>(settings.number("fetch.max.bytes")));
  rules.checks_crcs = settings.flag("check.crcs");
  if (settings.text("isolation.level") == "read_committed") rules.isolation = Isolation::read_committed;
  if (settings.text("auto.offset.reset") == "earliest") rules.reset_to = kBeginning;
  if (settings.text("auto.offset.reset") == "none") rules.reset_to.reset();
  return rules;
}

std::vector<std::string> assignor_names(std::string_view strategies) {
  std::vector<std::string> names;
  for (const std::string_view strategy : config::split_list(strategies)) {
    const std::string name = config::lowercase(strategy).contains("roundrobin") ? "roundrobin" : "range";
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  return names;
}

}  // namespace

Outcome<ConsumerOptions> ConsumerOptions::from(const ClientSettings& settings) {
  for (const std::string_view name : {"group.id", "group.instance.id", "group.remote.assignor"}) {
    if (settings.text(name).size() > protocol::kMaxStringSize) {
      return failure(Kind::invalid, "{} is longer than {} bytes", name, protocol::kMaxStringSize);
    }
  }
  const auto was_turned_on = [&](std::string_view name) {
    return settings.was_given(name) && settings.flag(name);
  };
  const bool names_group = settings.was_given("group.id") && !settings.text("group.id").empty();
  ConsumerOptions options{.reading = reading_rules(settings),
                          .group = names_group ? settings.text("group.id") : "default",
                          .creates_topics = was_turned_on("allow.auto.create.topics"),
                          .assigns_with_group = names_group || was_turned_on("enable.auto.commit"),
                          .commits_automatically = settings.flag("enable.auto.commit"),
                          .assignors = assignor_names(settings.text("partition.assignment.strategy")),
                          .heartbeat_interval = settings.millis("heartbeat.interval.ms")};
  if (!settings.text("group.instance.id").empty()) options.instance_id = settings.text("group.instance.id");
  if (options.assignors.empty()) {
    return failure(Kind::invalid, "partition.assignment.strategy names no assignor");
  }
  const io::Millis session = settings.millis("session.timeout.ms");
  if (!settings.was_given("heartbeat.interval.ms")) {
    options.heartbeat_interval = std::clamp(session / 3, io::Millis(1), options.heartbeat_interval);
  } else if (options.heartbeat_interval >= session) {
    return failure(Kind::invalid, "heartbeat.interval.ms must be less than session.timeout.ms, which is {}",
                   session.count());
  }
  return options;
}

}  // namespace millrace::client
