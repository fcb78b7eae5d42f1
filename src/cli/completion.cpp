#include "cli/completion.h"

#include <algorithm>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <millrace/admin.h>

#include "base/log.h"
#include "cli/inner_admin.h"
#include "client/admin/users.h"
#include "client/settings_table.h"
#include "config/text.h"

namespace millrace::cli {
namespace {

// Bash splits words at ':' and '=', so they are taken from the line, and a candidate loses what bash keeps.
constexpr std::string_view kBash = R"sh(_millrace() {
  local line=${COMP_LINE:0:COMP_POINT} words found candidate
  read -a words <<< "$line"
  [[ $line == *[^\\][[:space:]] ]] && words+=("")
  COMPREPLY=()
  if ! found=$("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null); then
    compopt -o default 2>/dev/null
    return
  fi
  local kept=${words[-1]%"${2//\\/}"}
  while IFS=$'\t' read -r candidate _; do
    [[ -n $candidate ]] && COMPREPLY+=("$(printf %q "${candidate#"$kept"}")")
  done <<< "$found"
  [[ ${COMPREPLY[0]-} == *= ]] && compopt -o nospace 2>/dev/null
  return 0
}
complete -F _millrace millrace
)sh";

constexpr std::string_view kZsh = R"sh(#compdef millrace
_millrace() {
  local found line
  local -a whole open
  found=$(${(Q)words[1]/#\~/$HOME} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null) || { _files; return }
  for line in ${(f)found}; do
    line=${${${line//\\/\\\\}//:/\\:}/$'\t'/:}
    [[ $line == *=:* ]] && open+=("$line") || whole+=("${line%:}")
  done
  _describe millrace whole -- open -S ''
}
if [[ $funcstack[1] == _millrace ]]; then _millrace "$@"; else compdef _millrace millrace; fi
)sh";

constexpr std::string_view kFish = R"sh(function __millrace_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct | string unescape)
    $words[1] __complete $words[2..] "$word" 2>/dev/null; or __fish_complete_path "$word"
end
complete -c millrace -f -a '(__millrace_complete)'
)sh";

// Where in the tree the words before the last one lead.
struct Place {
  const CLI::App* command;
  const CLI::Option* awaiting = nullptr;  // The option whose value comes next.
  size_t positionals = 0;
  kit::ClientFlags flags;

  void take(const std::string& word) {
    if (awaiting != nullptr) return take_value(word);
    if (word.starts_with('-') && word.size() > 1) return take_option(word);
    const auto named =
        command->get_subcommands([&](const CLI::App* below) { return below->get_name() == word; });
    if (named.empty()) {
      ++positionals;
    } else {
      command = named.front();
    }
  }

  // Its value may be joined to it: --brokers=host or -bhost.
  void take_option(const std::string& word) {
    const bool is_long = word.starts_with("--");
    const size_t name_size = is_long ? std::min(word.find('='), word.size()) : 2;
    const CLI::Option* option = command->get_option_no_throw(word.substr(0, name_size));
    if (option == nullptr || option->get_items_expected_max() == 0) return;
    awaiting = option;
    if (name_size < word.size()) take_value(word.substr(name_size + (is_long ? 1 : 0)));
  }

  void take_value(const std::string& value) {
    if (awaiting->check_lname("brokers")) flags.brokers = value;
    if (awaiting->check_lname("client-config")) flags.file = value;
    if (awaiting->check_sname("X")) flags.overrides.push_back(value);
    awaiting = nullptr;
  }

  const CLI::Option* next_positional() const {
    const auto all = command->get_options([](const CLI::Option* option) { return option->get_positional(); });
    if (positionals < all.size()) return all[positionals];
    return !all.empty() && all.back()->get_allow_extra_args() ? all.back() : nullptr;
  }
};

void offer(std::string_view start, std::string_view candidate, std::string_view help = "") {
  // A name with control characters cannot be typed, and must not reach the terminal.
  if (candidate.starts_with(start) && log::printable(candidate) == candidate)
    fmt::print("{}\t{}\n", candidate, help);
}

void offer_options(const CLI::App& command, std::string_view start) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->nonpositional() && !option->get_group().empty())
      offer(start, option->get_name(), option->get_description());
  }
}

void offer_from_brokers(const Place& place, std::string_view placeholder, std::string_view start) {
  const Settings hurried = {{"default.api.timeout.ms", "1s"}};
  try {
    if (placeholder == "USER") {
      for (const auto& [name, credentials] : InnerAdmin(place.flags, hurried).look(client::admin::list_users))
        offer(start, name);
      return;
    }
    Admin admin(place.flags.settings(hurried));
    if (placeholder == "TOPIC") {
      for (const TopicInfo& topic : admin.list_topics()) {
        if (!topic.internal || !start.empty()) offer(start, topic.name);
      }
    } else {
      for (const GroupInfo& group : admin.list_groups()) offer(start, group.name);
    }
  } catch (const std::runtime_error&) {
    return;  // The command will say what is wrong, once it is run.
  }
}

bool takes_path(const CLI::Option& option) {
  constexpr std::string_view kWords[] = {"file", "folder", "path", "source"};
  const std::string name = option.get_positional() ? option.get_name(true) : "";
  const std::string placeholder = config::lowercase(option.get_type_name());
  return std::ranges::any_of(kWords,
                             [&](std::string_view word) { return word == name || word == placeholder; });
}

void offer_values(const Place& place, const CLI::Option& option, std::string_view start) {
  const std::string placeholder = option.get_type_name();
  if (placeholder == "TOPIC" || placeholder == "GROUP" || placeholder == "USER") {
    offer_from_brokers(place, placeholder, start);
  } else if (option.check_sname("X")) {
    for (const client::Setting& setting : client::settings_table())
      offer(start, fmt::format("{}=", setting.name), setting.help);
  } else if (const size_t brace = placeholder.find('{'); brace != std::string::npos) {
    const std::string choices = placeholder.substr(brace + 1, placeholder.find('}') - brace - 1);
    for (const std::string_view choice : config::split_list(choices)) offer(start, choice);
  }
}

}  // namespace

void add_completion_commands(kit::Command& root) {
  kit::Command& command =
      root.subcommand("completion", "Print the script that completes commands in a shell");
  auto& shell = command.keep<std::string>();
  command.option("shell", shell, "Which shell").required().one_of({"bash", "zsh", "fish"});
  command.footer(
      "In ~/.bashrc:                   source <(millrace completion bash)\n"
      "In ~/.zshrc, after compinit:    source <(millrace completion zsh)\n"
      "In ~/.config/fish/config.fish:  millrace completion fish | source");
  command.runs([&shell] {
    fmt::print("{}", shell == "bash" ? kBash : shell == "zsh" ? kZsh : kFish);
    return kit::kSuccess;
  });
}

int complete(const CLI::App& root, std::span<const std::string> words) {
  if (words.empty()) return kit::kSuccess;
  Place place{&root};
  for (const std::string& word : words.first(words.size() - 1)) place.take(word);
  const std::string& start = words.back();
  if (place.awaiting == nullptr && start.starts_with('-')) {
    offer_options(*place.command, start);
  } else if (const CLI::Option* option =
                 place.awaiting != nullptr ? place.awaiting : place.next_positional()) {
    if (takes_path(*option)) return kit::kFailure;
    offer_values(place, *option, start);
  } else {
    for (const CLI::App* below : place.command->get_subcommands({}))
      offer(start, below->get_name(), below->get_description());
  }
  return kit::kSuccess;
}

}  // namespace millrace::cli
