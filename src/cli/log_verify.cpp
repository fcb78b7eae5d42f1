#include "cli/log_findings.h"
#include "cli/log_tool.h"
#include "io/files.h"

namespace millrace::cli {
namespace {

bool broker_runs_on(io::Disk& disk, const std::string& data_folder) {
  const std::string path = data_folder + "/.lock";
  if (!disk.exists(path)) return false;
  const auto lock = disk.lock(path);
  return !lock && lock.error().code == Errc::in_use;
}

}  // namespace

Result<Verdict> verify_logs(io::Disk& disk, const LogToolOptions& options) {
  MILLRACE_TRY_VALUE(folders, find_partitions(disk, options.path));
  const Findings findings = inspect_and_print(disk, folders);
  const size_t damaged = findings.damaged.size();
  print_line(fmt::format("Partitions: {} sound, {} damaged, {} not checked.",
                         folders.size() - damaged - findings.unreadable, damaged, findings.unreadable));
  if (damaged + findings.unreadable == 0) return Verdict::sound;
  if (broker_runs_on(disk, io::parent_of(folders.front())))
    print_line("A broker is running on this folder, and what it was changing may look damaged.");
  return findings.unreadable > 0 ? Verdict::failed : Verdict::damaged;
}

}  // namespace millrace::cli
