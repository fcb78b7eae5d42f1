// What a broker stores. The first byte says which kind of thing follows. Checksums are put right, so that the
// parsers behind them are reached. run.py makes the seeds, from tests/fixtures.

#include "base/check.h"
#include "base/crc32c.h"
#include "coordinators/groups/consumer/records.h"
#include "coordinators/groups/records.h"
#include "coordinators/transactions/transaction.h"
#include "fuzz/targets.h"
#include "io/files.h"
#include "metadata/cache.h"
#include "metadata/embedded/log_format.h"
#include "metadata/image_builder.h"
#include "metadata/zookeeper/format.h"
#include "records/reader.h"
#include "replication/upkeep/scrub_bookmark.h"
#include "sim/world.h"
#include "storage/file_names.h"
#include "storage/folder.h"
#include "storage/log_start.h"
#include "storage/offline/repair.h"

namespace millrace::fuzz {
namespace {

enum Stored : uint8_t { kPartition, kMetadataLog, kSealedFile, kZnode, kInternalTopic, kStoredKinds };

Bytes with_right_checksum(ByteView sealed) {
  Bytes bytes = to_bytes(sealed.first(sealed.size() - std::min(sealed.size(), sizeof(uint32_t))));
  append_big_endian(bytes, crc32c(bytes));
  return bytes;
}

Bytes with_right_crcs(ByteView segment) {
  Bytes bytes = to_bytes(segment);
  size_t position = 0;
  for (const records::BatchView batch : records::Batches(segment)) {
    records::stamp_crc(MutableBytes(bytes).subspan(position, batch.size()));
    position += batch.size();
  }
  return bytes;
}

// The checkpoint, then the three files of each segment: a name and the contents.
void store_partition(io::Disk& disk, const std::string& folder, const std::vector<ByteView>& parts) {
  MILLRACE_CHECK(io::make_durable_folder(disk, folder).has_value());
  const auto store = [&](const std::string& path, ByteView contents) {
    MILLRACE_CHECK(io::replace_file(disk, path, contents).has_value());
  };
  if (!parts[0].empty()) store(storage::checkpoint_path(folder), with_right_checksum(parts[0]));
  for (size_t i = 1; i + 1 < parts.size(); i += 2) {
    for (const std::string_view suffix : storage::kSegmentSuffixes) {
      const auto base = storage::parse_segment_name(as_text(parts[i]), suffix);
      if (!base) continue;
      store(storage::segment_path(folder, *base, suffix),
            suffix == storage::kLogSuffix ? with_right_crcs(parts[i + 1]) : to_bytes(parts[i + 1]));
    }
  }
}

void open_partition(ByteView input) {
  sim::SimWorld world;
  const storage::LogSpec spec{"/data/text-0", world.uuid()};
  MILLRACE_CHECK(io::make_durable_folder(world.disk(), "/data").has_value());
  MILLRACE_CHECK(storage::open_log(world.disk(), world, spec).has_value());
  std::ignore = world.disk().remove(storage::segment_path(spec.folder, Offset(0), storage::kLogSuffix));
  store_partition(world.disk(), spec.folder, parts_of(input));
  std::ignore = storage::closed_end_offset(world.disk(), spec.folder);
  if (auto found = storage::offline::inspect(world.disk(), spec.folder); found && input.size() % 2 == 0) {
    const storage::offline::RepairPlan plan(std::move(*found), storage::offline::Replicas::only_this);
    if (plan.changes_anything()) std::ignore = storage::offline::repair(world.disk(), plan, world.wall_ms());
  }
  std::ignore = storage::open_log(world.disk(), world, spec);
}

// An image that could be built can be written as a snapshot, which builds it again.
void replay_records(ByteView bytes) {
  const auto records = metadata::decode_records(bytes);
  if (!records) return;
  const auto image = metadata::apply_records({}, *records);
  if (!image || image->cluster_id().empty()) return;
  const std::vector<metadata::Record> snapshot = metadata::snapshot_records(*image);
  Bytes written;
  metadata::encode_records(snapshot, written);
  MILLRACE_CHECK(metadata::decode_records(written) == snapshot);
}

void read_sealed(ByteView input) {
  sim::SimWorld world;
  MILLRACE_CHECK(io::replace_file(world.disk(), "/file", with_right_checksum(input)).has_value());
  std::ignore = metadata::read_view_file(world.disk(), "/file");
  replication::load_bookmark(world.disk(), "/file");
  std::ignore = storage::decode_start_state(Offset(0), input);
}

void read_znode(ByteView input) {
  const Bytes node = with_right_checksum(input);
  std::ignore = metadata::zookeeper::decode_head(node);
  std::ignore = metadata::zookeeper::decode_claim(node);
  std::ignore = metadata::zookeeper::decode_trail(node);
  if (const auto entry = metadata::zookeeper::decode_entry(metadata::LogIndex(0), node))
    replay_records(entry->entry.records);
}

void read_internal_topic(ByteView segment) {
  coordinators::StoredConsumerGroups groups;
  for (const records::BatchView batch : records::Batches(segment)) {
    std::ignore = records::for_each_record(batch, [&](const records::Record& record) {
      const ByteView key = record.key.value_or(ByteView());
      std::ignore = coordinators::decode_change(key, record.value);
      if (coordinators::is_consumer_record(key))
        std::ignore = coordinators::replay_consumer_record(groups, key, record.value);
      std::ignore = coordinators::read_transactional_id(key);
      if (record.value) std::ignore = coordinators::read_transaction(*record.value);
    });
  }
}

void read_stored(ByteView input) {
  const ByteView rest = input.subspan(1);
  switch (input[0] % kStoredKinds) {
    case kPartition:
      return open_partition(rest);
    case kMetadataLog:
      std::ignore = metadata::embedded::parse_log(rest);
      return replay_records(rest);
    case kSealedFile:
      return read_sealed(rest);
    case kZnode:
      return read_znode(rest);
    default:
      return read_internal_topic(rest);
  }
}

}  // namespace

Target stored_target() {
  return {"stored", read_stored, [] { return std::vector<Bytes>(); }};
}

}  // namespace millrace::fuzz
