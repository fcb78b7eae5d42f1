#include "cli/log_findings.h"

#include "cli/log_tool.h"
#include "storage/file_names.h"
#include "storage/folder.h"

namespace millrace::cli {
namespace {

namespace offline = storage::offline;

std::string offsets_of(const offline::Flaw& flaw) {
  return flaw.from < flaw.to ? fmt::format("offsets {} to {}", flaw.from, flaw.to - 1) : "no offsets";
}

void print_findings(const std::string& folder, const offline::SegmentFindings& segment) {
  const std::string path = storage::segment_path(folder, segment.base, storage::kLogSuffix);
  if (segment.missing && segment.flaws.empty()) print_line(fmt::format("{}: missing", path));
  for (const offline::Flaw& flaw : segment.flaws) {
    const uint64_t size = flaw.end_position - flaw.position;
    const char* what = flaw.given_up ? "marked as lost" : size == 0 ? "missing" : "damaged";
    print_line(
        fmt::format("{}: position {}, {} bytes, {}: {}", path, flaw.position, size, offsets_of(flaw), what));
  }
  if (segment.good_size < segment.file_size) {
    print_line(fmt::format("{}: position {}, {} bytes: torn or stray, after the segment's last batch", path,
                           segment.good_size, segment.file_size - segment.good_size));
  }
  for (const storage::IndexKind kind : segment.bad_indexes)
    print_line(fmt::format("{}: missing or damaged", storage::index_path(folder, segment.base, kind)));
}

Result<offline::Inspection> inspect_partition(io::Disk& disk, const std::string& folder) {
  MILLRACE_TRY_VALUE(bases, offline::list_segments(disk, folder));
  // A creation that was cut short leaves an empty first segment at most.
  if (!storage::read_topic_id(disk, folder) &&
      (bases.size() > 1 || disk.exists(storage::checkpoint_path(folder))))
    return fail(Errc::not_found,
                "{} has no topic id: make an empty file `topic-id.v1.<id>` in it, with the id that "
                "`millrace metadata dump` shows",
                folder);
  return offline::inspect(disk, folder);
}

}  // namespace

Findings inspect_and_print(io::Disk& disk, const std::vector<std::string>& folders) {
  Findings findings;
  for (const std::string& folder : folders) {
    Result<offline::Inspection> found = inspect_partition(disk, folder);
    if (!found) {
      print_error(found.error());
      ++findings.unreadable;
    } else if (!found->is_sound()) {
      if (found->checkpoint_problem) print_line(*found->checkpoint_problem);
      for (const offline::SegmentFindings& segment : found->segments) print_findings(folder, segment);
      for (const std::string& path : found->surplus)
        print_line(fmt::format("{}: has no place in the log", path));
      findings.damaged.push_back(std::move(*found));
    }
  }
  return findings;
}

}  // namespace millrace::cli
