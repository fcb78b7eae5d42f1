#include "config/advice.h"

#include <fmt/format.h>

#include "config/text.h"
#include "config/unserved.h"

namespace millrace::config {
namespace {

std::string_view stronger_spelling(const Setting& topic, const std::string& name, const Settings& settings) {
  for (const Setting& spelling : topic.spellings) {
    if (spelling.name == name) break;
    if (settings.contains(spelling.name)) return spelling.name;
  }
  return {};
}

}  // namespace

Warnings effect_warnings(const std::vector<Setting>& table, const Settings& settings) {
  Warnings warnings;
  std::vector<std::string_view> idle;
  for (const auto& [name, text] : settings) {
    const Setting* setting = find_setting(table, name);
    if (setting == nullptr || setting->scope == Scope::start) continue;
    const bool is_spelling = setting->scope == Scope::topic_default;
    const Setting& topic = is_spelling ? *find_setting(topic_settings(), setting->topic_name) : *setting;
    const auto stronger = is_spelling ? stronger_spelling(topic, name, settings) : std::string_view();
    if (setting->effect == Effect::stored) {
      idle.emplace_back(name);
    } else if (!stronger.empty()) {
      warnings.push_back(fmt::format("{} has no effect, because {} is set too", name, stronger));
    }
  }
  if (!idle.empty()) {
    warnings.push_back(fmt::format("accepted, but with no effect in Millrace: {}", fmt::join(idle, ", ")));
  }
  return warnings;
}

std::string_view suggest_topic_setting(std::string_view name) {
  const Setting* spelling = find_setting(broker_settings(), name);
  if (spelling != nullptr && spelling->scope == Scope::topic_default) return spelling->topic_name;
  return nearest(name, names_of(topic_settings()));
}

std::string_view suggest_broker_setting(std::string_view name) {
  const Setting* topic = find_setting(topic_settings(), name);
  if (topic != nullptr && !topic->spellings.empty()) return topic->spellings.front().name;
  auto candidates = names_of(broker_settings());
  for (const Unserved& group : unserved_settings()) {
    for (const std::string_view known : group.names) {
      if (!known.ends_with('*')) candidates.push_back(known);
    }
  }
  return nearest(name, candidates);
}

}  // namespace millrace::config
