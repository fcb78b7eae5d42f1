#include "replication/upkeep/scrub_bookmark.h"

#include "io/files.h"
#include "protocol/framing.h"
#include "protocol/upkeep.h"

namespace millrace::replication {
namespace {

constexpr std::string_view kKind = "MRSB";
constexpr int16_t kVersion = 1;

}  // namespace

std::optional<ScrubBookmark> load_bookmark(io::Disk& disk, const std::string& path) {
  const Result<io::Sealed> sealed = io::read_sealed_file(disk, path, kKind, kVersion);
  if (!sealed) return std::nullopt;
  const auto stored = protocol::decode<protocol::StoredScrubBookmark>(sealed->body, kVersion);
  if (!stored) return std::nullopt;
  return ScrubBookmark{.next_pass_ms = stored->next_pass_ms,
                       .loop_count = stored->loop_count,
                       .in_pass = stored->in_pass,
                       .partition = {stored->topic_id, stored->partition},
                       .next = Offset(stored->next),
                       .end = Offset(stored->end)};
}

Result<> save_bookmark(io::Disk& disk, const std::string& path, const ScrubBookmark& bookmark) {
  const protocol::StoredScrubBookmark stored{.next_pass_ms = bookmark.next_pass_ms,
                                             .loop_count = bookmark.loop_count,
                                             .in_pass = bookmark.in_pass,
                                             .topic_id = bookmark.partition.topic,
                                             .partition = bookmark.partition.index,
                                             .next = bookmark.next.value,
                                             .end = bookmark.end.value};
  return io::replace_file(disk, path, io::seal(kKind, kVersion, protocol::to_bytes(stored, kVersion)));
}

}  // namespace millrace::replication
