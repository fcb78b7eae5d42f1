#include "storage/mend.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "records/control.h"
#include "storage/copy_outcomes.h"
#include "storage/retention.h"
#include "storage/set_aside.h"

namespace millrace::storage {
namespace {

using records::BatchView;

constexpr uint64_t kMendSlice = 2 << 20;

// What stands for some of a hole's offsets, all of one epoch.
struct Patch : Copy {
  Offset from;
  LeaderEpoch epoch;
  SharedBytes lost{};  // The batch that says so, if they are given up.
};

// A copy comes over the network, so nothing in it is taken on trust. Only the segment's first batch may
// begin below what was asked for.
bool fits(const Copy& copy, const CopyRequest& asked, Offset lowest_base) {
  size_t size = 0;
  for (const BatchView batch : records::Batches(copy.batches.view())) {
    size += batch.size();
    if (!batch.crc_ok() || batch.leader_epoch() != asked.epoch || batch.last_offset_delta() < 0) return false;
    if (records::is_lost(batch) || batch.last_offset() < asked.from) return false;
    const bool inside = batch.base_offset() >= lowest_base && batch.next_offset() <= copy.next;
    if (!inside && batch.record_count() > 0) return false;
    if (inside) lowest_base = batch.next_offset();
  }
  return size == copy.batches.size();
}

// A replica that began afresh in a gap has neither records nor an epoch before its first batch.
Offset first_with_epoch(const LogContents& log) {
  const auto offsets = std::views::iota(log.start.offset.value, log.end_offset().value);
  const auto first = std::ranges::partition_point(
      offsets, [&](int64_t offset) { return !log.epochs.epoch_of(Offset(offset)).valid(); });
  return first == offsets.end() ? log.start.offset : Offset(*first);
}

// One attempt at one segment. Its holes are filled in order, with the sound stretches between them copied.
class Mending {
 public:
  Mending(Workshop& workshop, const CopySource& source, Offset give_up_from, Offset cleaned_to)
      : workshop_(workshop), source_(source), give_up_from_(give_up_from), cleaned_to_(cleaned_to) {}

  io::Task<bool> can_improve(std::vector<Hole> holes) {
    for (const Hole& hole : holes) {
      if (hole.to <= workshop_.contents.start.offset) continue;
      if (!hole.given_up && hole.to > give_up_from_) co_return true;
      for (Offset from = std::max(hole.from, workshop_.contents.start.offset); from < hole.to;) {
        const Patch patch = co_await patch_for(hole, from);
        if (!patch.missing) co_return true;
        from = patch.next;
      }
    }
    co_return false;
  }

  io::Task<Result<>> rewrite(const Segment& segment) {
    old_ = std::make_shared<SegmentSource>(SegmentSource::of(workshop_.contents, segment));
    writer_ = workshop_.begin_replacement(segment);
    const std::vector<Hole> holes = segment.holes;
    const SegmentSummary summary = segment;
    Place place{0, summary.base};
    for (const Hole& hole : holes) {
      if (Result<> copied = co_await copy_sound(place, hole.position); !copied) co_return copied;
      if (Result<> filled = co_await fill(hole); !filled) co_return filled;
      place = {hole.end_position, hole.to};
    }
    if (Result<> copied = co_await copy_sound(place, summary.size); !copied) co_return copied;
    if (some_missing_) writer_->hide_timestamps(newest_ms(summary));
    if (Result<> done = co_await workshop_.run([writer = writer_] { return writer->finish(); }); !done)
      co_return done;
    // The patches may hold values that compaction had removed here.
    CleanState clean = workshop_.contents.clean;
    clean.offset = std::min(clean.offset, holes.front().from);
    workshop_.set_clean_state(clean);
    workshop_.forget_aborted(std::move(expired_markers_));
    co_return co_await workshop_.replace(*writer_);
  }

 private:
  io::Task<Patch> patch_for(Hole hole, Offset from) {
    const LogContents& log = workshop_.contents;
    const Offset start = first_with_epoch(log);
    if (from < start)
      co_return Patch{{SharedBytes(), std::min(start, hole.to)}, from, log.epochs.epoch_of(start)};
    const LeaderEpoch epoch = log.epochs.epoch_of(from);
    const Offset epoch_end = log.epochs.end_of(epoch, log.end_offset()).end_offset;
    const CopyRequest asked{from, epoch_end > from ? std::min(hole.to, epoch_end) : hole.to, epoch};
    const bool first = from == start || (hole.position == 0 && from == hole.from);
    const Offset lowest_base = !first ? from : hole.position == 0 ? Offset(0) : hole.from;

    Copy copy = co_await ask(asked, lowest_base);
    if (copy.missing && !copy.undecided.empty())
      copy = co_await ask({from, copy.next, epoch, true}, lowest_base);
    co_return Patch{std::move(copy), from, epoch};
  }

  io::Task<Copy> ask(CopyRequest asked, Offset lowest_base) {
    Copy copy = co_await source_(asked);
    if (copy.next <= asked.from) copy = {SharedBytes(), asked.to, true};
    copy.next = std::min(copy.next, asked.to);
    copy.missing = copy.missing || !fits(copy, asked, lowest_base);
    if (!copy.missing) admit_outcomes(copy, asked.from, workshop_.contents.producers.transactions);
    co_return copy;
  }

  io::Task<Result<>> fill(Hole hole) {
    bool bytes_kept = hole.given_up;
    for (Offset from = hole.from; from < hole.to;) {
      Patch patch = co_await patch_for(hole, from);
      from = patch.next;
      some_missing_ = some_missing_ || patch.missing;
      if (patch.missing && !std::exchange(bytes_kept, true)) {
        Result<> kept = co_await workshop_.run([&disk = workshop_.disk, old = old_, hole] {
          const Result<> opened = old->open(disk);
          return opened || opened.error().code == Errc::not_found ? set_aside(disk, *old, hole) : opened;
        });
        if (!kept) co_return kept;
      }
      if (patch.missing && (hole.given_up || hole.to > give_up_from_)) {
        patch.lost =
            workshop_.contents.producers.transactions.lost_batch(patch.from, patch.next, patch.epoch);
      }
      if (!patch.missing) note_expired_markers(patch);
      const bool ends_file = from == old_->segment.end;
      Result<> written = co_await workshop_.run([writer = writer_, patch = std::move(patch), ends_file] {
        return write_patch(*writer, patch, ends_file);
      });
      if (!written) co_return written;
    }
    co_return Result<>();
  }

  static Result<> write_patch(SegmentWriter& writer, const Patch& patch, bool ends_file) {
    if (!patch.lost.empty()) return writer.add(BatchView(patch.lost.view()));
    if (patch.missing) {
      writer.add_damage(patch.next);
      return {};
    }
    for (const BatchView batch : records::Batches(patch.batches.view())) {
      // Another replica's filler need not have the bounds of this hole.
      const bool stray = batch.record_count() == 0 &&
                         (batch.base_offset() < writer.reached() || batch.next_offset() > patch.next);
      if (!stray) MILLRACE_TRY(writer.add(batch));
    }
    if (!ends_file || writer.reached() == patch.next) return {};
    // One offset wide, so that no follower's log ends inside it.
    return writer.add(BatchView(records::empty_batch(patch.next - 1, patch.next, patch.epoch).view()));
  }

  // A consumer that is told of an abort and never meets its marker skips the producer's later transactions.
  void note_expired_markers(const Patch& patch) {
    const LogContents& log = workshop_.contents;
    std::set<Offset> present;
    for (const BatchView batch : records::Batches(patch.batches.view())) {
      if (batch.is_control() && batch.record_count() > 0) present.insert(batch.base_offset());
    }
    for (const AbortedTransaction& abort :
         log.producers.transactions.aborted_between(patch.from, patch.next)) {
      // Below the clean offset, the aborted records have gone here too.
      if (abort.marker_offset < std::min(patch.next, cleaned_to_) && !present.contains(abort.marker_offset))
        expired_markers_.push_back(abort.marker_offset);
    }
  }

  io::Task<Result<>> copy_sound(Place from, uint64_t to_position) {
    while (from.position < to_position) {
      const Result<Place> reached =
          co_await workshop_.run([&disk = workshop_.disk, old = old_, writer = writer_, from, to_position] {
            return copy_slice(disk, *old, *writer, from, std::min(to_position, from.position + kMendSlice));
          });
      if (!reached) co_return fail(reached.error());
      from = *reached;
    }
    co_return Result<>();
  }

  static Result<Place> copy_slice(io::Disk& disk, SegmentSource& old, SegmentWriter& writer, Place from,
                                  uint64_t to_position) {
    MILLRACE_TRY(old.open(disk));
    const SharedBytes window = SharedBytes::allocate(kScanWindow);
    BatchScanner scanner(*old.file, window.span(), old.extent_from(from));
    Bytes buffer;
    for (; scanner.position() < to_position; scanner.advance()) {
      auto batch = scanner.header();
      if (batch) batch = scanner.whole(buffer);
      if (!batch) return scanner.locate(std::move(batch.error()), old.path());
      MILLRACE_TRY(writer.add(*batch));
    }
    return scanner.place();
  }

  Workshop& workshop_;
  const CopySource& source_;
  Offset give_up_from_;
  Offset cleaned_to_;  // The clean offset before any segment's mend lowered it.
  std::shared_ptr<SegmentSource> old_;
  std::shared_ptr<SegmentWriter> writer_;
  std::vector<Offset> expired_markers_;
  bool some_missing_ = false;
};

io::Task<Result<>> mend_segment(Workshop& workshop, Inspector& inspector, Mending mending, Offset base) {
  const LogContents& log = workshop.contents;
  const auto damaged = [&]() -> const Segment* {
    const Segment* segment = log.find(base);
    return segment != nullptr && !segment->holes.empty() ? segment : nullptr;
  };
  if (Result<> checked = co_await inspector.recheck(base); !checked || damaged() == nullptr)
    co_return checked;
  if (!co_await mending.can_improve(damaged()->holes) || damaged() == nullptr) co_return Result<>();
  if (damaged() == &log.active()) {
    if (Result<> rolled = workshop.roll(); !rolled) co_return rolled;
  }
  if (Result<> checked = co_await inspector.examine_segment(base); !checked || damaged() == nullptr)
    co_return checked;
  Result<> rewritten = co_await mending.rewrite(*damaged());
  // Retention may have taken it meanwhile.
  co_return log.find(base) == nullptr ? Result<>() : std::move(rewritten);
}

}  // namespace

io::Task<Result<>> mend(Workshop& workshop, Inspector& inspector, CopySource source, Offset give_up_from) {
  std::vector<Offset> bases;
  for (const auto& segment : workshop.contents.segments) {
    if (!segment->holes.empty()) bases.push_back(segment->base);
  }
  const Offset cleaned_to = workshop.contents.clean.offset;
  Result<> outcome;
  for (const Offset base : bases) {
    Result<> mended =
        co_await mend_segment(workshop, inspector, {workshop, source, give_up_from, cleaned_to}, base);
    if (outcome) outcome = std::move(mended);
  }
  co_return outcome;
}

}  // namespace millrace::storage
