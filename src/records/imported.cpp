#include "records/imported.h"

#include <algorithm>
#include <vector>

#include "records/compression.h"
#include "records/control.h"
#include "records/scan.h"

namespace millrace::records {
namespace {

constexpr int64_t kWidestBatch = INT32_MAX;
// Each widest batch takes a segment of its own.
constexpr int64_t kMostFilledOffsets = 64 * kWidestBatch;
constexpr size_t kLargestMarker = 1024;

Result<> check_header(BatchView batch) {
  const auto refuse = [&](std::string_view fault) {
    return fail(Errc::invalid_record, "the batch at offset {} {}", batch.base_offset(), fault);
  };
  if (!batch.base_offset().valid() || batch.base_offset() > kHighestImportedOffset)
    return refuse("lies outside the offsets that a log can have");
  if (batch.last_offset_delta() < 0 || batch.record_count() < 0 ||
      batch.record_count() - 1 > batch.last_offset_delta())
    return refuse("has a record count that does not fit its offsets");
  if (batch.codec() > Codec::zstd) return refuse("has an unknown compression codec");
  if (batch.max_timestamp() < kNoTimestamp || (batch.has_delete_horizon() && batch.base_timestamp() < 0))
    return refuse("has a negative timestamp");
  if (batch.producer_id().valid() ? batch.producer_epoch() < 0
                                  : batch.is_transactional() || batch.is_control())
    return refuse("lacks its producer's id or epoch");
  if (!batch.is_control() || batch.record_count() == 0) return {};
  // Markers are read on a loop.
  if (batch.codec() != Codec::none || batch.size() > kLargestMarker || batch.last_offset_delta() != 0 ||
      !read_marker(batch))
    return refuse("is a control batch, but no transaction marker");
  return {};
}

// The batches to join, with those that stand in the gaps between them.
class Joiner {
 public:
  explicit Joiner(Offset from) : end_(from) {}

  Offset end() const { return end_; }

  // `timestamp` is the next batch's: a segment rolls by that of its first batch.
  Result<> fill_to(Offset offset, int64_t timestamp = kNoTimestamp) {
    if (offset <= end_) return {};
    if (offset - end_ > kMostFilledOffsets - filled_) {
      return fail(Errc::invalid_request,
                  "no batch covers offsets {} to {}, and a request may pass over {}; move the start or the "
                  "end there first",
                  end_, offset - 1, kMostFilledOffsets);
    }
    filled_ += offset - end_;
    while (end_ < offset) {
      SharedBytes filler = empty_batch(end_, std::min(offset, end_ + kWidestBatch), LeaderEpoch());
      stamp_timestamp(filler.span(), TimestampType::create_time, timestamp);
      add(std::move(filler));
    }
    return {};
  }

  void add(SharedBytes batch) {
    end_ = BatchView(batch.view()).next_offset();
    size_ += batch.size();
    parts_.push_back(std::move(batch));
  }

  bool has_filled() const { return filled_ > 0; }

  SharedBytes join() const {
    SharedBytes joined = SharedBytes::allocate(size_);
    uint8_t* next = joined.data();
    for (const SharedBytes& part : parts_) next = std::ranges::copy(part.view(), next).out;
    return joined;
  }

 private:
  Offset end_;
  int64_t filled_ = 0;
  size_t size_ = 0;
  std::vector<SharedBytes> parts_;
};

}  // namespace

Result<SharedBytes> whole_batches(const SharedBytes& bytes) {
  const size_t size = Batches(bytes.view()).size_in_bytes();
  const ByteView rest = bytes.view().subspan(size);
  // The older formats have their magic at the same place.
  if (rest.size() > field::kMagic && rest[field::kMagic] < kMagic) {
    return fail(Errc::unsupported_format,
                "the message at offset {} is in format {}, and only format 2 is stored; delete the source's "
                "records up to its first in format 2, or wait for retention to",
                load_big_endian<int64_t>(rest.data()), rest[field::kMagic]);
  }
  if (rest.size() >= kBatchHeaderSize && !BatchView(rest).header_ok())
    return fail(Errc::corrupt_batch, "no batch starts at byte {} of the partition's batches", size);
  return bytes.slice(0, size);
}

Result<> validate_imported(BatchView batch, size_t decompressed_limit, size_t* expanded) {
  if (!batch.crc_ok())
    return fail(Errc::corrupt_batch, "the batch at offset {} fails its checksum", batch.base_offset());
  MILLRACE_TRY(check_header(batch));
  if (batch.record_count() == 0 && batch.body().empty()) return {};
  const size_t limit = std::min(decompressed_limit, kMaxDecompressedSize);
  size_t walked = 0;
  int32_t previous = -1;
  bool in_order = true;
  const Result<> scanned = scan_records(batch, limit, [&](int32_t, RecordOutline record) {
    walked += record.size;
    in_order = record.offset_delta > previous && record.offset_delta <= batch.last_offset_delta();
    previous = record.offset_delta;
    return in_order;
  });
  if (expanded != nullptr)
    *expanded += scanned ? walked : std::min(limit, decompressed_size_bound(batch.codec(), batch.body()));
  if (!scanned)
    return fail(scanned.error().code, "at offset {}, {}", batch.base_offset(), scanned.error().message);
  if (in_order) return {};
  return fail(Errc::invalid_record, "the records of the batch at offset {} are out of order, or outside it",
              batch.base_offset());
}

Result<ImportedRun> close_gaps(const SharedBytes& batches, Offset from, Offset end) {
  ImportedRun run;
  Joiner joiner(from);
  for (const BatchView batch : Batches(batches.view())) {
    const bool holds_from = batch.bytes().data() == batches.data() && batch.last_offset() >= from;
    if (batch.base_offset() < joiner.end() && !holds_from) {
      return fail(Errc::invalid_request, "the batch of offsets {} to {} cannot follow offset {}",
                  batch.base_offset(), batch.last_offset(), joiner.end() - 1);
    }
    run.records += batch.record_count();
    run.highest_epoch = std::max(run.highest_epoch, batch.leader_epoch());
    run.highest_producer = std::max(run.highest_producer, batch.producer_id());
    // Compaction joins empty batches, so one may reach back over what was copied before.
    if (batch.base_offset() < from && batch.record_count() == 0) {
      MILLRACE_TRY(joiner.fill_to(batch.next_offset()));
      continue;
    }
    MILLRACE_TRY(joiner.fill_to(batch.base_offset(), batch.max_timestamp()));
    joiner.add(batches.slice(batch.bytes()));
  }
  MILLRACE_TRY(joiner.fill_to(end));
  run.batches = joiner.has_filled() ? joiner.join() : batches;
  return run;
}

}  // namespace millrace::records
