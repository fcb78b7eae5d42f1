#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "io/disk.h"

// `millrace log`: what its commands share.
namespace millrace::cli {

struct LogToolOptions {
  enum class Action { dump, verify, repair };

  Action action = Action::dump;
  std::string path;
  bool records = false;                 // dump
  bool json = false;                    // dump
  bool yes = false;                     // repair
  bool dry_run = false;                 // repair
  std::optional<std::string> metadata;  // repair: the first of log.dirs, if `path` is in another
};

// The exit status.
enum class Verdict { sound = 0, damaged = 1, failed = 2 };

Verdict run_log_tool(const LogToolOptions& options);

Result<Verdict> dump_log(io::Disk& disk, const LogToolOptions& options);
Result<Verdict> verify_logs(io::Disk& disk, const LogToolOptions& options);
Result<Verdict> repair_logs(io::Disk& disk, const LogToolOptions& options);

// The partition folder that `path` names, or those of the data folder that it names; never none. The paths
// are absolute. The folders themselves may be links.
Result<std::vector<std::string>> find_partitions(io::Disk& disk, const std::string& path);

// One line of standard output, with control characters spelled out.
void print_line(std::string_view text);
// The same, on standard error.
void print_error(const Error& error);

}  // namespace millrace::cli
