#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "config/value.h"

// The one table of settings. Parsing, DescribeConfigs and the reference page all read it.
namespace millrace::config {

struct BrokerConfig;
struct TopicConfig;

enum class Scope {
  start,          // A broker setting that is read once.
  running,        // A broker setting that may change while it runs.
  topic_default,  // The broker-level spelling of a topic setting; may change while running.
  topic,
  group,
};

enum class Effect {
  served,
  stored,        // Checked, kept and described, with a warning that it does nothing.
  default_only,  // Any other value would be a promise that is not kept.
};

inline constexpr std::string_view kListenerPrefix = "listener.name.";

// What a setting may be given for, apart from the whole broker.
enum class Reach {
  broker,
  listener,   // listener.name.<listener>.<setting>
  mechanism,  // That, or listener.name.<listener>.<mechanism>.<setting>
};

struct Setting {
  std::string name;
  Domain domain;
  std::optional<std::string> default_value;
  std::string help;
  Scope scope = Scope::start;
  Effect effect = Effect::served;

  // Fill the typed field, for a setting that has one of its own.
  void (*to_broker)(BrokerConfig&, const Value&) = nullptr;
  void (*to_topic)(TopicConfig&, const Value&) = nullptr;

  std::vector<Setting> spellings;  // Of a topic setting: its broker-level names, the strongest first.
  std::string topic_name;          // Of such a spelling: the topic setting.
  int64_t scale = 1;               // Of such a spelling: its unit in the topic setting's.

  Reach reach = Reach::broker;
  bool blank_is_unset = false;

  bool is_secret() const { return domain.type == Type::password; }
};

// Each is sorted by name.
const std::vector<Setting>& broker_settings();
const std::vector<Setting>& topic_settings();
const std::vector<Setting>& group_settings();

const Setting* find_setting(const std::vector<Setting>& table, std::string_view name);
std::vector<std::string_view> names_of(const std::vector<Setting>& table);

// The value, or Errc::invalid_config with the setting's name and what it allows.
Result<Value> check_value(const Setting& setting, std::string_view text);

}  // namespace millrace::config
