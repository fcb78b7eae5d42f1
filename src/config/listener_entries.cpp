#include "config/listener_entries.h"

#include <algorithm>

#include <fmt/format.h>

#include "config/kraft.h"
#include "config/text.h"

namespace millrace::config {
namespace {

// A variable turns SASL_SSL into sasl.ssl unless its underscore is doubled, and few people double it.
std::string folded(std::string_view name) {
  std::string result = lowercase(name);
  std::ranges::replace_if(result, [](char letter) { return letter == '_' || letter == '-'; }, '.');
  return result;
}

// `prefix` as Kafka spells it, if it is that of a listener, or of a listener and a mechanism.
std::optional<std::string> spell_prefix(std::string_view prefix, Reach reach,
                                        const std::vector<Listener>& listeners) {
  std::vector<std::string> known;
  for (const Listener& listener : listeners) {
    known.push_back(listener_prefix(listener));
    if (reach != Reach::mechanism) continue;
    for (const Mechanism mechanism : {Mechanism::plain, Mechanism::scram_sha_256, Mechanism::scram_sha_512}) {
      known.push_back(listener_prefix(listener, mechanism));
    }
  }
  auto found = std::ranges::find(known, lowercase(prefix));
  if (found == known.end()) found = std::ranges::find(known, folded(prefix), folded);
  return found == known.end() ? std::nullopt : std::optional(*found);
}

// Two spellings of one name are ranked as their sources are.
int rank(const Entry& entry) {
  if (entry.place == "--override") return 2;
  return entry.is_variable ? 1 : 0;
}

void warn_of(Warnings& warnings, std::string_view reason, const std::vector<std::string>& names) {
  if (!names.empty()) warnings.push_back(fmt::format("{}: {}", reason, fmt::join(names, ", ")));
}

}  // namespace

std::string listener_prefix(const Listener& listener, std::optional<Mechanism> mechanism) {
  const std::string prefix = fmt::format("{}{}.", kListenerPrefix, lowercase(listener.name));
  return mechanism ? fmt::format("{}{}.", prefix, lowercase(name(*mechanism))) : prefix;
}

const Setting* find_listener_setting(std::string_view name) {
  if (!name.starts_with(kListenerPrefix)) return nullptr;
  for (name.remove_prefix(kListenerPrefix.size()); name.contains('.');) {
    name.remove_prefix(name.find('.') + 1);
    const Setting* setting = find_setting(broker_settings(), name);
    if (setting != nullptr && setting->reach != Reach::broker) return setting;
  }
  return nullptr;
}

Result<Entries> take_listener_entries(Entries& entries, BrokerConfig& config, Warnings& warnings) {
  const auto controllers = controller_listener_names(entries);
  Entries taken;
  std::vector<std::string> of_controllers;
  std::vector<std::string> of_nobody;
  for (const auto& [name, entry] : Entries(entries)) {
    const Setting* setting = find_listener_setting(name);
    const auto prefix = setting == nullptr ? std::nullopt
                                           : spell_prefix(name.substr(0, name.size() - setting->name.size()),
                                                          setting->reach, config.listeners);
    const auto is_its = [&](const std::string& controller) {
      return folded(name).starts_with(folded(listener_prefix({controller})));
    };
    if (prefix) {
      const auto [kept, added] = taken.try_emplace(*prefix + setting->name, entry);
      if (!added && rank(entry) >= rank(kept->second)) kept->second = entry;
    } else if (std::ranges::any_of(controllers, is_its)) {
      of_controllers.push_back(as_written(name, entry));
    } else if (setting != nullptr) {
      of_nobody.push_back(as_written(name, entry));
    } else {
      continue;
    }
    entries.erase(name);
  }
  warn_of(warnings, "not needed, as Millrace has no controller listener", of_controllers);
  warn_of(warnings, "no effect, as the prefix names no listener, or a mechanism that does not belong there",
          of_nobody);
  std::erase_if(taken, [](const auto& named) {
    return named.second.value.empty() && find_listener_setting(named.first)->blank_is_unset;
  });
  for (const auto& [name, entry] : taken) {
    Setting setting = *find_listener_setting(name);
    setting.name = name;
    const auto value = check_value(setting, entry.value);
    if (!value) return refuse(entry, "{}", value.error().message);
    config.given[name] = setting.is_secret() ? "" : value->text;
  }
  return taken;
}

}  // namespace millrace::config
