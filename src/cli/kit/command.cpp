#include "cli/kit/command.h"

#include <cstdio>
#include <utility>

#include <CLI/CLI.hpp>

#include "cli/kit/text.h"
#include "config/text.h"
#include "config/value.h"

namespace millrace::cli::kit {
namespace {

void assign(std::string& target, const std::string& text) { target = text; }

// CLI11 would read 010 as 8.
template <std::integral T>
void assign(T& target, const std::string& text) {
  const std::optional<int64_t> number = config::parse_integer(config::trim(text));
  if (!number) throw UsageError(config::in_quotes(text) + " is not a whole number");
  if (!std::in_range<T>(*number)) throw UsageError(config::in_quotes(text) + " is out of range");
  target = static_cast<T>(*number);
}

template <typename T>
void assign(std::optional<T>& target, const std::string& text) {
  assign(target.emplace(), text);
}

int status_of(const std::function<int()>& action) {
  try {
    const int status = action();
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    // A command that has failed has said why.
    if (status != kSuccess) return status;
    complain("standard output could not be written");
  } catch (const UsageError& error) {
    complain(error.what());
    return kUsageError;
  } catch (const std::runtime_error& error) {
    complain(error.what());
  }
  return kFailure;
}

}  // namespace

Argument Argument::required() const { return Argument(option_->required()); }

Argument Argument::shown_as(const std::string& placeholder) const {
  return Argument(option_->type_name(placeholder));
}

Argument Argument::one_of(const std::vector<std::string>& choices) const {
  return Argument(option_->check(CLI::IsMember(choices)));
}

Argument Argument::excludes(Argument other) const { return Argument(option_->excludes(other.option_)); }

Argument Argument::needs(Argument other) const { return Argument(option_->needs(other.option_)); }

Command& Command::subcommand(const std::string& name, const std::string& help) {
  app_.require_subcommand(0, 1);
  CLI::App& added = *app_.add_subcommand(name, help);
  added.footer("");  // It would be inherited.
  return *subcommands_.emplace_back(std::make_unique<Command>(added));
}

void Command::footer(const std::string& text) { app_.footer(text); }

template <typename T>
Argument Command::option(const std::string& names, T& target, const std::string& help) {
  if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    return Argument(app_.add_option(names, target, help)->allow_extra_args(!names.starts_with('-')));
  } else {
    constexpr bool kIsText = std::is_assignable_v<T&, std::string>;
    return parsed_option(
               names, [&target](const std::string& text) { assign(target, text); }, help)
        .shown_as(kIsText ? "TEXT" : "N");
  }
}

template Argument Command::option(const std::string&, std::string&, const std::string&);
template Argument Command::option(const std::string&, int32_t&, const std::string&);
template Argument Command::option(const std::string&, int64_t&, const std::string&);
template Argument Command::option(const std::string&, std::optional<std::string>&, const std::string&);
template Argument Command::option(const std::string&, std::optional<int32_t>&, const std::string&);
template Argument Command::option(const std::string&, std::optional<int64_t>&, const std::string&);
template Argument Command::option(const std::string&, std::vector<std::string>&, const std::string&);

Argument Command::parsed_option(const std::string& names, std::function<void(const std::string&)> take,
                                const std::string& help) {
  const auto named_take = [name = names.substr(names.rfind(',') + 1),
                           take = std::move(take)](const std::string& text) {
    try {
      take(text);
    } catch (const UsageError& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return Argument(app_.add_option_function<std::string>(names, named_take, help));
}

Argument Command::flag(const std::string& names, bool& target, const std::string& help) {
  return Argument(app_.add_flag(names, target, help));
}

void Command::runs(std::function<int()> action) { action_ = std::move(action); }

const Command& Command::chosen() const {
  for (const auto& subcommand : subcommands_) {
    if (subcommand->app_.parsed()) return subcommand->chosen();
  }
  return *this;
}

std::string Command::path() const {
  std::string words = app_.get_name();
  for (const CLI::App* above = app_.get_parent(); above != nullptr; above = above->get_parent())
    words = fmt::format("{} {}", above->get_name(), words);
  return words;
}

std::optional<int> Command::run_chosen() const {
  const Command& command = chosen();
  if (&command == this) return std::nullopt;
  if (command.action_) return status_of(command.action_);
  fmt::print(stderr, "{}", command.app_.help(Command(*command.app_.get_parent()).path()));
  return kUsageError;
}

}  // namespace millrace::cli::kit
