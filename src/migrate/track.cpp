#include "migrate/track.h"

#include <algorithm>

namespace millrace::migrate {
namespace {

using client::failure;
using client::Kind;
using client::Outcome;
using records::BatchView;

// For bytes that begin with no whole batch. A broker may cut the last one short.
Outcome<> check_remnant(ByteView bytes, int64_t offset) {
  if (bytes.size() > records::field::kMagic && bytes[records::field::kMagic] < records::kMagic) {
    return failure(
        Kind::corrupt,
        "offset {} is in a message format from before Kafka 0.11; trim those records from the source",
        offset);
  }
  if (bytes.size() >= records::kBatchHeaderSize && !BatchView(bytes).header_ok())
    return failure(Kind::corrupt, "the source's batch at offset {} is damaged", offset);
  return {};
}

}  // namespace

std::unexpected<ClientError> truncation(int64_t offset) {
  return failure(
      Kind::out_of_range,
      "the source no longer has all that was copied below offset {}, as after an unclean election; "
      "delete the topic from the target to copy it afresh",
      offset);
}

std::optional<int64_t> Track::behind() const {
  if (source_end_ < 0 || copied_.end < 0) return std::nullopt;
  return std::max<int64_t>(source_end_ - std::max(copied_.end, source_start_), 0);
}

void Track::doubt() {
  step_ = Step::probe;
  ++version_;
  is_anchored_ = false;
  chunks_.clear();
  anchor_.reset();
  last_epoch_ = LeaderEpoch();
}

void Track::stands_at(Span copy) {
  doubt();
  copied_ = expected_ = copy;
  next_ = copy.end;
  step_ = copy.end > copy.start ? Step::anchor : Step::copy;
}

void Track::ends_with(BatchView last) {
  anchor_ = to_bytes(last.header_bytes());
  step_ = Step::copy;
}

// Compaction keeps a batch's offsets and producer. One without records may stand for several.
Outcome<> Track::check_anchor(BatchView first, bool compacts) const {
  const BatchView last(*anchor_);
  if (first.record_count() == 0 || last.record_count() == 0) return {};
  if (compacts && first.base_offset().value >= next_) return {};
  const bool is_same =
      first.base_offset() == last.base_offset() && first.next_offset() == last.next_offset() &&
      first.producer_id() == last.producer_id() && first.base_sequence() == last.base_sequence() &&
      (compacts || first.crc() == last.crc());
  if (!is_same) return truncation(next_);
  return {};
}

Outcome<bool> Track::take(const SharedBytes& fetched, Span source, bool compacts,
                          std::shared_ptr<const void> claim) {
  const bool overlapped = overlaps();
  source_start_ = source.start;
  source_end_ = source.end;
  ByteView bytes = fetched.view().first(records::Batches(fetched.view()).size_in_bytes());
  const bool has_batches = !bytes.empty();
  if (!has_batches) {
    if (const Outcome<> sound = check_remnant(fetched.view(), next_); !sound) return failure(sound.error());
  }
  if (anchor_) {
    if (!overlapped || !has_batches) return false;
    if (const Outcome<> same = check_anchor(BatchView(bytes), compacts); !same) return failure(same.error());
    anchor_.reset();
  }
  is_anchored_ = true;

  Chunk chunk{.claim = std::move(claim), .expected_end = expected_.end, .after = expected_};
  const int64_t start = std::min(source.start, next_);
  for (const BatchView batch : records::Batches(bytes)) {
    const bool holds_end = batch.next_offset().value > expected_.end && batch.record_count() > 0;
    // The target moves its start before it stores the batch around it, and may have failed in between.
    const bool is_first = expected_.start == expected_.end && batch.base_offset().value < source.start;
    if (batch.base_offset().value < expected_.end && !(holds_end && is_first)) {
      if (holds_end) return truncation(next_);
      bytes = bytes.subspan(batch.size());
    } else {
      chunk.records += batch.is_control() ? 0 : batch.record_count();
      chunk.highest_epoch = std::max(chunk.highest_epoch, batch.leader_epoch());
      chunk.highest_producer = std::max(chunk.highest_producer, batch.producer_id());
    }
    last_epoch_ = batch.leader_epoch();
    chunk.after.end = std::max(chunk.after.end, batch.next_offset().value);
  }
  // A start that lies inside a batch goes with that batch.
  if (start <= chunk.after.end || source.end <= start) {
    chunk.after.start = std::max(chunk.after.start, start);
    chunk.after.end = std::max(chunk.after.end, start);
  }
  if (chunk.after.start == expected_.start && chunk.after.end == expected_.end) return has_batches;
  chunk.batches = fetched.slice(bytes);
  expected_ = chunk.after;
  next_ = std::max(next_, expected_.end);
  chunks_.push_back(std::move(chunk));
  return has_batches;
}

Outcome<int64_t> Track::skip_to(int64_t source_start) {
  if (source_start <= fetch_offset()) return truncation(next_);
  const int64_t lost = expected_.end > 0 ? source_start - next_ : 0;
  next_ = source_start;
  anchor_.reset();
  last_epoch_ = LeaderEpoch();
  return lost;
}

void Track::stored(Span copy) {
  copied_ = copy;
  chunks_.pop_front();
}

}  // namespace millrace::migrate
