#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <millrace/common.h>

namespace CLI {
class App;
class Option;
}  // namespace CLI

// What the commands that talk to brokers share. Main thread, unless said.
namespace millrace::cli::kit {

inline constexpr int kSuccess = 0;
inline constexpr int kFailure = 1;
inline constexpr int kUsageError = 2;
inline constexpr int kInterrupted = 130;

// Ends the command with one line on standard error and kUsageError. A ClientError does so with kFailure.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An option or a positional that has just been added.
class Argument {
 public:
  explicit Argument(CLI::Option* option) : option_(option) {}

  Argument required() const;
  // What help shows for its value, such as "SIZE". Shells complete TOPIC, GROUP and FILE.
  Argument shown_as(const std::string& placeholder) const;
  Argument one_of(const std::vector<std::string>& choices) const;
  Argument excludes(Argument other) const;
  Argument needs(Argument other) const;

 private:
  CLI::Option* option_;
};

// A node of the command tree. It spares its users CLI11's header, which is slow to compile.
//
//   Command& list = topic.subcommand("list", "List topics");
//   auto& options = list.keep<ListOptions>();
//   add_client_flags(list, options.client);
//   list.flag("-a,--all", options.all, "Internal ones too");
//   list.runs([&options] { return list_topics(options); });
class Command {
 public:
  explicit Command(CLI::App& app) : app_(app) {}

  // A command that has subcommands and no runs() of its own needs one of them.
  Command& subcommand(const std::string& name, const std::string& help);
  // Text for the end of --help, such as examples.
  void footer(const std::string& text);

  // A new T that lives as long as the tree, for arguments to be parsed into.
  template <typename T>
  T& keep() {
    const auto kept = std::make_shared<T>();
    kept_.push_back(kept);
    return *kept;
  }

  // `names` is "-p,--partitions" for an option, or a word without dashes for a positional. T is std::string,
  // int32_t or int64_t; an optional of one of them; or std::vector<std::string>, which takes one value each
  // time an option is given, or all the positionals that are left.
  template <typename T>
  Argument option(const std::string& names, T& target, const std::string& help);
  // For a value that needs parsing. `take` may throw UsageError; the option's name is put before its text.
  Argument parsed_option(const std::string& names, std::function<void(const std::string&)> take,
                         const std::string& help);
  Argument flag(const std::string& names, bool& target, const std::string& help);

  // `action` gives the exit status.
  void runs(std::function<int()> action);

  // For main(), after parsing. Runs the command that was chosen, and turns what it throws, or output that
  // could not be written, into one line and a status. Nothing if no subcommand of this tree was chosen.
  std::optional<int> run_chosen() const;

  // The deepest command below this one that the arguments named, or else this one.
  const Command& chosen() const;
  // The words that name it: "millrace topic list".
  std::string path() const;

 private:
  CLI::App& app_;
  std::function<int()> action_;
  std::vector<std::unique_ptr<Command>> subcommands_;
  std::vector<std::shared_ptr<void>> kept_;
};

struct ClientFlags {
  std::optional<std::string> brokers;  // -b, --brokers
  std::vector<std::string> overrides;  // -X KEY=VALUE
  std::optional<std::string> file;     // -F, --client-config
  bool json = false;                   // --json

  // Weakest first: short timeouts, so that a command fails within seconds; the command's own `defaults`;
  // MILLRACE_BROKERS; the file; -X; -b. Values may be sizes and durations. Throws if one is malformed.
  Settings settings(const Settings& defaults = {}) const;
};

// Takes -b, -X, -F and --json.
void add_client_flags(Command& command, ClientFlags& flags);

// Splits KEY=VALUE at the first '=' and trims both sides. Throws UsageError, which names `option`.
std::pair<std::string, std::string> split_setting(std::string_view option, std::string_view text);

}  // namespace millrace::cli::kit
