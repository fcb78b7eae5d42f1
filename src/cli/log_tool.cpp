#include "cli/log_tool.h"

#include <cstdio>

#include "base/log.h"
#include "io/files.h"
#include "io/real/paths.h"
#include "io/real/posix_disk.h"
#include "storage/folder.h"

namespace millrace::cli {
namespace {

Result<Verdict> run_action(io::Disk& disk, const LogToolOptions& options) {
  switch (options.action) {
    case LogToolOptions::Action::verify:
      return verify_logs(disk, options);
    case LogToolOptions::Action::repair:
      return repair_logs(disk, options);
    case LogToolOptions::Action::dump:
      break;
  }
  return dump_log(disk, options);
}

// A partition may be a link out of its data folder, and it is that folder's lock which guards it.
Result<std::string> place_of_partition(io::Disk& disk, std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  const std::string name = path.substr(path.rfind('/') + 1);
  const Result<std::string> parent = io::resolve_path(io::parent_of(path));
  if (parent && storage::parse_folder_name(name) && disk.exists(*parent + "/.lock"))
    return *parent + "/" + name;
  return io::resolve_path(path);
}

}  // namespace

Result<std::vector<std::string>> find_partitions(io::Disk& disk, const std::string& path) {
  MILLRACE_TRY_VALUE(folder, io::resolve_path(path));
  MILLRACE_TRY_VALUE(entries, disk.list(folder));
  if (storage::read_topic_id(disk, folder)) {
    MILLRACE_TRY_VALUE(place, place_of_partition(disk, path));
    return std::vector{place};
  }
  if (disk.exists(folder + "/meta.properties"))
    return fail(Errc::unsupported, "{} belongs to Apache Kafka: only its single segments can be dumped",
                path);
  std::vector<std::string> partitions;
  for (const io::FolderEntry& entry : entries) {
    if (entry.is_folder && storage::parse_folder_name(entry.name))
      partitions.push_back(folder + "/" + entry.name);
  }
  if (partitions.empty())
    return fail(Errc::not_found, "{} is not a partition's folder of Millrace's, and holds none", path);
  return partitions;
}

void print_line(std::string_view text) { std::puts(log::printable(text).c_str()); }

void print_error(const Error& error) {
  std::fflush(stdout);
  fmt::print(stderr, "millrace: {}\n", log::printable(error.message));
}

Verdict run_log_tool(const LogToolOptions& options) {
  // What the broker's code would warn of is in the findings.
  log::set_level(log::Level::off);
  io::PosixDisk disk;
  Result<Verdict> verdict = run_action(disk, options);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    verdict = fail(Errc::io_failure, "cannot write to standard output");
  if (!verdict) print_error(verdict.error());
  return verdict.value_or(Verdict::failed);
}

}  // namespace millrace::cli
