#include <cstdio>

#include "cli/dump_line.h"
#include "cli/log_tool.h"
#include "io/files.h"
#include "io/real/paths.h"
#include "records/control.h"
#include "records/reader.h"
#include "storage/file_names.h"
#include "storage/offline/inspection.h"
#include "storage/offline/salvager.h"

namespace millrace::cli {
namespace {

using storage::offline::Piece;
using storage::offline::Salvager;
using storage::offline::SegmentFile;

std::string_view kind_of(records::BatchView batch) {
  if (records::is_lost(batch)) return "lost";
  if (const auto marker = records::read_marker(batch)) return marker->commits ? "commit" : "abort";
  if (batch.record_count() == 0) return "empty";
  return batch.is_control() ? "control" : "data";
}

class Dump {
 public:
  Dump(io::Disk& disk, const LogToolOptions& options) : disk_(disk), options_(options) {}

  Result<Verdict> run() {
    MILLRACE_TRY_VALUE(path, io::resolve_path(options_.path));
    if (!disk_.list(path)) {
      MILLRACE_TRY(show_file(path));
      return verdict_;
    }
    MILLRACE_TRY_VALUE(own, storage::offline::list_segments(disk_, path));
    if (!own.empty()) {
      MILLRACE_TRY(show_folder(path));
      return verdict_;
    }
    MILLRACE_TRY_VALUE(partitions, find_partitions(disk_, options_.path));
    for (const std::string& folder : partitions) MILLRACE_TRY(show_folder(folder));
    return verdict_;
  }

 private:
  DumpLine line(std::string_view type, size_t depth = 0) const { return {options_.json, type, depth}; }

  Result<> show_folder(const std::string& folder) {
    MILLRACE_TRY_VALUE(bases, storage::offline::list_segments(disk_, folder));
    for (std::span<const Offset> rest = bases; !rest.empty(); rest = rest.subspan(1)) {
      const Offset base = rest.front();
      MILLRACE_TRY_VALUE(
          salvager,
          Salvager::open(disk_, folder, {.base = base, .next = base, .later_bases = rest.subspan(1)}));
      show_segment(storage::segment_path(folder, base, storage::kLogSuffix), salvager);
    }
    return {};
  }

  Result<> show_file(const std::string& path) {
    if (const auto base =
            storage::parse_segment_name(path.substr(path.rfind('/') + 1), storage::kLogSuffix)) {
      MILLRACE_TRY_VALUE(salvager,
                         Salvager::open(disk_, io::parent_of(path), {.base = *base, .next = *base}));
      show_segment(path, salvager);
      return {};
    }
    // A copy under another name, such as one that was set aside: its first good batch tells where it is from.
    MILLRACE_TRY_VALUE(file, SegmentFile::open(disk_, path));
    for (uint64_t position = 0; position < file.size(); ++position) {
      const auto first = file.batch_at(position);
      if (!first || !first->base_offset().valid()) continue;
      const Offset base = first->base_offset();
      Salvager salvager(std::move(file), {.base = base, .next = base});
      show_segment(path, salvager);
      return {};
    }
    return fail(Errc::invalid_request, "{} is not named as a segment is, and holds no good batch",
                options_.path);
  }

  void show_segment(const std::string& path, Salvager& salvager) {
    line("segment").add_bytes("file", as_bytes(path)).print();
    for (auto piece = salvager.next(); piece && std::ferror(stdout) == 0; piece = salvager.next()) {
      if (!piece->batch) {
        show_damage(*piece, "no good batch");
        continue;
      }
      show_batch(*piece->batch, piece->position);
      if (!options_.records || piece->batch->record_count() == 0) continue;
      const Result<> read = records::for_each_record(
          *piece->batch, [&](const records::Record& record) { show_record(record); });
      if (!read) show_damage(*piece, read.error().message);
    }
  }

  void show_damage(const Piece& piece, std::string_view cause) {
    verdict_ = Verdict::damaged;
    line("damage", 1)
        .add("position", piece.position)
        .add("bytes", piece.size)
        .add_bytes("cause", as_bytes(cause))
        .print();
  }

  void show_batch(records::BatchView batch, uint64_t position) {
    const bool known_codec = batch.codec() <= records::Codec::zstd;
    const bool stamped = batch.timestamp_type() == records::TimestampType::log_append_time;
    DumpLine out = line("batch", 1);
    out.add("base_offset", batch.base_offset().value)
        .add("last_offset", batch.last_offset().value)
        .add_word("kind", kind_of(batch))
        .add("records", batch.record_count())
        .add("position", position)
        .add("bytes", batch.size())
        .add("leader_epoch", batch.leader_epoch().value)
        .add_word("codec", known_codec ? records::codec_name(batch.codec()) : "unknown")
        .add(stamped ? "append_time" : "max_timestamp", batch.max_timestamp());
    if (batch.has_delete_horizon()) out.add("delete_horizon", batch.base_timestamp());
    if (batch.producer_id().valid()) {
      out.add("producer_id", batch.producer_id().value)
          .add("producer_epoch", batch.producer_epoch())
          .add("base_sequence", batch.base_sequence())
          .add("transactional", batch.is_transactional());
    }
    if (const auto marker = records::read_marker(batch))
      out.add("coordinator_epoch", marker->coordinator_epoch);
    out.print();
  }

  void show_record(const records::Record& record) const {
    line("record", 2)
        .add("offset", record.offset.value)
        .add("timestamp", record.timestamp)
        .add_bytes("key", record.key)
        .add_bytes("value", record.value)
        .print();
    for (const records::Header& header : record.headers)
      line("header", 3).add_bytes("key", as_bytes(header.key)).add_bytes("value", header.value).print();
  }

  io::Disk& disk_;
  const LogToolOptions& options_;
  Verdict verdict_ = Verdict::sound;
};

}  // namespace

Result<Verdict> dump_log(io::Disk& disk, const LogToolOptions& options) { return Dump(disk, options).run(); }

}  // namespace millrace::cli
