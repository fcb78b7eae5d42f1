#include "config/reference_page.h"

#include <fmt/format.h>

#include "config/table.h"
#include "config/unserved.h"

namespace millrace::config {
namespace {

constexpr std::string_view kIntroduction = R"(# Settings

<!-- Made from the table in src/config: millrace settings > docs/settings.md -->

Millrace takes Kafka's setting names, and needs none of them to start. A later source wins:

1. The properties file, in Java's syntax and UTF-8: `millrace serve server.properties`.
2. `KAFKA_*` variables, such as `KAFKA_NUM_PARTITIONS=3`. In a name, `_` stands for `.`, `__` for `_` and
   `___` for `-`. `CLUSTER_ID` sets `cluster.id`.
3. `--override key=value`, any number of times.

A bad value stops the start, naming its file and line and what is allowed. An unknown name gets a warning
with the nearest known one. Kafka settings that Millrace does not need or serve get a warning too, and their
values are never printed. A KRaft file for one node is accepted, and its controller listener is not opened.

The defaults are Kafka 4.4's, except for `node.id`, `listeners`, `log.dirs`,
`group.initial.rebalance.delay.ms`, `group.consumer.assignors`, `group.coordinator.rebalance.protocols`,
`broker.heartbeat.interval.ms`, `broker.session.timeout.ms`, the SASL mechanisms and the types of key stores. A
new topic's replicas and `min.insync.replicas` follow the size of the cluster unless they are set: see
[the controller](controller.md#defaults).

## Listeners and secrets

[Security](security.md), [TLS](tls.md), [ACLs](acls.md) and [Limits](limits.md) show these settings in use. One
that is marked *per listener* may have `listener.name.<listener>.` in front, and one marked *per mechanism* may
also have `listener.name.<listener>.<mechanism>.`. The longest prefix wins. In a variable, one underscore will do
within a listener's or a mechanism's name:

```sh
KAFKA_LISTENER_NAME_SASL_SSL_SCRAM_SHA_256_SASL_JAAS_CONFIG='org.apache.kafka.common.security.scram.ScramLoginModule required username="broker" password="...";'
```

A setting marked *secret* is never printed, is described without its value, and cannot be set while running. Keep
it in the file or a variable, since other users of the machine can see an `--override`. A JAAS file is not read.

The start warns of a security setting that no listener takes, a listener beyond loopback that asks for no login,
and a secured cluster whose inter-broker listener asks for none or whose znodes are open.

## What stops the start

A setting that promises security or durability is refused unless it is served.

| Setting | Why |
|---|---|
| `GSSAPI` or `OAUTHBEARER` among a SASL listener's mechanisms | Millrace serves PLAIN and SCRAM |
| In a cluster, `authorizer.class.name` with an inter-broker listener that asks for no login, unless `super.users` has `User:ANONYMOUS` | Anyone who reaches that listener could act as any user |
| `process.roles` other than `broker,controller`; another node in `controller.quorum.voters`; several in `controller.quorum.bootstrap.servers` | Millrace cannot join a KRaft cluster |
)";

constexpr std::string_view kBrokerHeading = R"(
## Broker settings

These are read at the start.

| Name | Default | Allowed | Meaning |
|---|---|---|---|
)";

constexpr std::string_view kRunningHeading = R"(
## Throttles

These broker settings may also be changed while it runs, for one broker or for all. See
[throttles](replication.md#throttles).

| Name | Default | Allowed | Meaning |
|---|---|---|---|
)";

constexpr std::string_view kTopicHeading = R"(
## Topic settings

A topic's own value wins. Without one, it takes the value of the broker-level name: first one set while
running for this broker, then one set while running for all brokers, then the one given at the start. Where
there are several broker-level names, the first one listed wins. The `log.retention` times cannot be 0.

```sh
kafka-configs.sh --bootstrap-server localhost:9092 --alter --topic orders --add-config retention.ms=3600000
kafka-configs.sh --bootstrap-server localhost:9092 --alter --broker-defaults --add-config log.retention.ms=-1
```
)";

constexpr std::string_view kGroupHeading = R"(
## Group settings

These apply to a group that uses the consumer protocol, and may be set before it exists. A value must lie
between the broker's `group.consumer.min.*` and `group.consumer.max.*`. Every broker of the cluster must be
new enough to read [metadata level 2](metadata.md).

```sh
kafka-configs.sh --bootstrap-server localhost:9092 --alter --group billing --add-config consumer.session.timeout.ms=60000
```

| Name | Broker-level name | Default | Allowed | Meaning |
|---|---|---|---|---|
)";

constexpr std::string_view kStoredHeading = R"(
## Topic settings with no effect

Tools and frameworks send these, so they are checked, stored and described, with a warning in the log.
)";

std::string code_list(const std::vector<std::string_view>& names) {
  return names.empty() ? "none" : fmt::format("`{}`", fmt::join(names, "`, `"));
}

// The cells that every table ends with.
std::string common_cells(const Setting& setting) {
  const std::string value = setting.default_value.value_or("");
  const std::string shown = parse_integer(value) == INT64_MAX ? "2^63-1" : fmt::format("`{}`", value);
  return fmt::format(
      "{} | {} | {} |\n", value.empty() ? "none" : shown,
      setting.effect == Effect::default_only ? "only the default" : allowed_values(setting.domain),
      setting.help);
}

std::string refusal_rows() {
  std::string rows;
  for (const Unserved& group : unserved_settings()) {
    if (group.remedy.empty()) continue;
    const std::string exception = group.harmless.empty() ? "" : fmt::format(", unless `{}`", group.harmless);
    rows += fmt::format("| {}{}{} | {} |\n", code_list(group.names),
                        group.only_if_secured ? " on a secured broker" : "", exception, group.reason);
  }
  return rows;
}

std::string marks(const Setting& setting) {
  std::vector<std::string_view> found;
  if (setting.is_secret()) found.emplace_back("secret");
  if (setting.reach == Reach::listener) found.emplace_back("per listener");
  if (setting.reach == Reach::mechanism) found.emplace_back("per mechanism");
  return found.empty() ? "" : fmt::format(" (*{}*)", fmt::join(found, "*, *"));
}

std::string broker_rows(Scope scope) {
  std::string rows;
  for (const Setting& setting : broker_settings()) {
    if (setting.scope == scope)
      rows += fmt::format("| `{}`{} | {}", setting.name, marks(setting), common_cells(setting));
  }
  return rows;
}

std::string topic_table(bool served) {
  std::string table = "\n| Name | Broker-level name | Default | Allowed | Meaning |\n|---|---|---|---|---|\n";
  for (const Setting& setting : topic_settings()) {
    if ((setting.effect == Effect::served) != served) continue;
    table += fmt::format("| `{}` | {} | {}", setting.name, code_list(names_of(setting.spellings)),
                         common_cells(setting));
  }
  return table;
}

std::string group_rows() {
  std::string rows;
  for (const Setting& setting : group_settings()) {
    rows += fmt::format("| `{}` | {} | {}", setting.name, code_list(names_of(setting.spellings)),
                        common_cells(setting));
  }
  return rows;
}

}  // namespace

std::string reference_page() {
  return fmt::format("{}{}{}{}{}{}{}{}{}{}{}{}", kIntroduction, refusal_rows(), kBrokerHeading,
                     broker_rows(Scope::start), kRunningHeading, broker_rows(Scope::running), kTopicHeading,
                     topic_table(true), kGroupHeading, group_rows(), kStoredHeading, topic_table(false));
}

}  // namespace millrace::config
