#include "cli/manual.h"

#include <set>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

namespace millrace::cli {
namespace {

constexpr std::string_view kHead = R"(.TH MILLRACE 1 "" "Millrace )" MILLRACE_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
millrace \- an event broker that Kafka's clients use unchanged, and its command line
.SH SYNOPSIS
.B millrace
.I command
.RI [ argument ...]
)";

constexpr std::string_view kTail = R"(.SH ENVIRONMENT
.TP
.B MILLRACE_BROKERS
The brokers to talk to, without \fB\-b\fR.
.TP
.B KAFKA_*
Settings for \fBserve\fR: KAFKA_LOG_DIRS is log.dirs.
They win over the file.
.SH FILES
.TP
.I /etc/millrace/server.properties
The settings of the systemd service.
.B millrace settings
lists all that it can hold.
.SH EXIT STATUS
0 if it was done, 1 if it failed, and 2 if the arguments are wrong.
.B cluster status
gives 3 if a partition is under-replicated or has no leader.
.SH SEE ALSO
The manual in
.IR share/doc/millrace .
)";

// A line that starts with a dot or a quote would be a request.
std::string roff(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool starts_line = escaped.empty() || escaped.back() == '\n';
    if (starts_line && (letter == '.' || letter == '\'')) escaped += "\\&";
    if (letter == '\\' || letter == '-') escaped += '\\';
    escaped += letter == '\\' ? 'e' : letter;
    if (letter == ',') escaped += "\\:";  // A long list of choices may break here.
  }
  return escaped;
}

std::string entry_of(const CLI::Option& option) {
  const std::string names = option.get_name(option.get_positional(), !option.get_positional());
  std::string term = fmt::format("\\fB{}\\fR", roff(names));
  if (!option.get_positional() && option.get_items_expected_max() > 0)
    term += fmt::format(" \\fI{}\\fR", roff(option.get_type_name()));
  return fmt::format(".TP\n{}\n{}\n", term, roff(option.get_description()));
}

// The flags that say how to reach the brokers are the same in most commands.
bool is_about_connecting(const CLI::Option& option) {
  return option.check_lname("brokers") || option.check_lname("client-config") || option.check_sname("X");
}

struct Page {
  std::string commands;
  std::set<std::string> connecting;

  void describe(const CLI::App& command, const std::string& path) {
    const auto below = command.get_subcommands({});
    for (const CLI::App* each : below) describe(*each, path + " " + each->get_name());
    if (!below.empty()) return;
    commands += fmt::format(".SS {}\n{}\n", roff(path), roff(command.get_description()));
    for (const CLI::Option* option : command.get_options()) {
      if (option == command.get_help_ptr() || option->get_group().empty()) continue;
      if (is_about_connecting(*option)) {
        connecting.insert(entry_of(*option));
      } else {
        commands += entry_of(*option);
      }
    }
    if (!command.get_footer().empty())
      commands += fmt::format(".PP\n.nf\n{}\n.fi\n", roff(command.get_footer()));
  }
};

}  // namespace

std::string manual_page(const CLI::App& root) {
  Page page;
  page.describe(root, root.get_name());
  return fmt::format("{}.SH OPTIONS\nThe commands that talk to one cluster take these.\n{}.SH COMMANDS\n{}{}",
                     kHead, fmt::join(page.connecting, ""), page.commands, kTail);
}

}  // namespace millrace::cli
