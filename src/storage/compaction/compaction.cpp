#include "storage/compaction/compaction.h"

#include <algorithm>
#include <tuple>

#include "records/control.h"
#include "storage/compaction/plan.h"
#include "storage/compaction/sieve.h"
#include "storage/walk.h"

namespace millrace::storage {
namespace {

using records::BatchView;

// When a batch's tombstones or marker may go, and where it ends. Time and place are those of one batch, so a
// round that is due for them always removes something.
using Expiry = std::pair<int64_t, Offset>;
constexpr Expiry kNoExpiry(INT64_MAX, Offset(0));

std::set<Offset> last_of_producers(const ProducerStates& producers, Offset stable) {
  std::set<Offset> offsets;
  for (const ProducerView& producer : producers.views())
    offsets.insert({producer.last_offset, producer.last_marker});
  for (const Offset marker : producers.transactions.markers_restored_by_cut(stable)) offsets.insert(marker);
  // Any of these may be sent again, also to a replica that knows only what it has copied.
  for (auto& [id, history] : producers.snapshot()) {
    // A failover may cut off the later ones, which no round touches meanwhile.
    history.cut(stable);
    for (const ProducerHistory::Batch& batch : history.retry_window()) offsets.insert(batch.last_offset);
  }
  return offsets;
}

Result<SharedBytes> rewritten(BatchView batch, const Verdict& verdict) {
  if (verdict.fate == Verdict::Fate::edited) return records::edit_batch(batch, verdict.edit);
  if (!batch.is_control()) return records::emptied_batch(batch);
  // Retention, and a new replica's rolls, go by the timestamp.
  SharedBytes empty = records::empty_batch(batch.base_offset(), batch.next_offset(), batch.leader_epoch());
  records::stamp_timestamp(empty.span(), batch.timestamp_type(), batch.max_timestamp());
  return empty;
}

// Takes the batches of one file-to-be through the sieve, on the pool. Without a writer it stops at the first
// that would change.
struct Sifting {
  Result<Visit> visit(BatchView batch) {
    const bool pinned = batch.next_offset() == end || batch.leader_epoch() != epoch;
    epoch = batch.leader_epoch();
    MILLRACE_TRY_VALUE(verdict, sieve->judge(batch, pinned));
    if (verdict.expiry_ms != INT64_MAX)
      expiry = std::min(expiry, Expiry(std::max(verdict.expiry_ms, now_ms), batch.last_offset()));
    changes |= verdict.fate != Verdict::Fate::kept;
    if (!writer) return Visit{.bytes_scanned = verdict.bytes_scanned, .stop = changes};
    MILLRACE_TRY_VALUE(written, write(batch, verdict));
    return Visit{.bytes_written = written, .bytes_scanned = verdict.bytes_scanned};
  }

  Result<size_t> write(BatchView batch, const Verdict& verdict) {
    using enum Verdict::Fate;
    if (batch.is_control() && (verdict.fate == dropped || verdict.fate == emptied))
      removed_markers.push_back(batch.base_offset());
    if (verdict.fate == dropped) return 0;
    if (verdict.fate == kept) return add(batch);
    MILLRACE_TRY_VALUE(bytes, rewritten(batch, verdict));
    return add(BatchView(bytes.view()));
  }

  Result<size_t> add(BatchView batch) const {
    MILLRACE_TRY(writer->add(batch));
    return batch.size();
  }

  std::shared_ptr<const Sieve> sieve;
  std::shared_ptr<SegmentWriter> writer;
  int64_t now_ms = 0;
  Offset end;
  LeaderEpoch epoch;  // Of the batch before.

  bool changes = false;
  Expiry expiry = kNoExpiry;
  std::vector<Offset> removed_markers;
};

class Round {
 public:
  Round(Workshop& workshop, const CompactionBounds& bounds, const Backlog& backlog, int64_t now_ms)
      : workshop_(workshop),
        contents_(workshop.contents),
        backlog_(backlog),
        pace_{bounds.bytes_per_second, bounds.traffic},
        now_ms_(now_ms),
        sieve_(std::make_shared<Sieve>(
            RoundFacts{.start = contents_.start.offset,
                       .dirty_from = backlog.dirty_from,
                       .end = backlog.end,
                       .cleaned_everywhere = bounds.cleaned_everywhere,
                       .now_ms = now_ms,
                       .delete_retention_ms = contents_.config.delete_retention_ms,
                       .aborted = contents_.producers.aborted_between(contents_.start.offset, backlog.end),
                       .last_of_producers = last_of_producers(contents_.producers, bounds.stable)},
            bounds.map_bytes)) {}

  io::Task<Result<CompactionReport>> run() {
    Result<> outcome = co_await learn();
    if (outcome) outcome = co_await clean();
    // Freeing a large table would hold up the loop.
    const auto release = [sieve = sieve_] {
      sieve->release();
      return Result<>();
    };
    std::ignore = co_await workshop_.run(release);
    if (!outcome) co_return fail(outcome.error());
    co_return report_;
  }

 private:
  Offset within_log(Offset offset) const { return std::max(offset, contents_.start.offset); }

  // Retention may take a segment from under the round, which then goes on at the new start.
  bool was_overtaken(const Result<>& outcome, Offset from) const {
    return !outcome && outcome.error().code == Errc::not_found && contents_.start.offset > from;
  }

  io::Task<Result<>> learn() {
    for (Offset from = backlog_.dirty_from; from < backlog_.end && !sieve_->full();) {
      const Offset end = contents_.segment_of(from).end;
      const Result<> walked = co_await walk_segment(
          workshop_, from, pace_, [sieve = sieve_](BatchView batch, uint32_t) -> Result<Visit> {
            MILLRACE_TRY_VALUE(scanned, sieve->learn(batch));
            return Visit{.bytes_scanned = scanned, .stop = sieve->full()};
          });
      if (!walked && !was_overtaken(walked, from)) co_return walked;
      from = within_log(walked ? end : from);
    }
    co_return Result<>();
  }

  io::Task<Result<>> clean() {
    const Offset reached = sieve_->reached();
    for (Offset from = contents_.start.offset; from < reached;) {
      if (!contents_.config.compacts) co_return Result<>();
      const LogContents::Segments group = next_group(contents_, from, reached);
      const Offset end = group.back()->end;
      const Result<> cleaned = co_await clean_group(from, end, group.size() > 1);
      if (!cleaned && !was_overtaken(cleaned, from)) co_return cleaned;
      from = within_log(cleaned ? end : from);
    }
    // What lies beyond was cleaned once but could not be looked at now, so it is due when it can be.
    if (expiry_ == kNoExpiry && reached < contents_.clean.offset &&
        contents_.clean.next_expiry_ms != INT64_MAX) {
      expiry_ = {now_ms_, reached};
    }
    CleanState state = contents_.clean;
    state.offset = std::max(state.offset, reached);
    std::tie(state.next_expiry_ms, state.expiry_offset) = expiry_;
    workshop_.set_clean_state(state);
    co_return Result<>();
  }

  io::Task<Result<>> clean_group(Offset from, Offset end, bool merges) {
    std::shared_ptr<Sifting> sifting = begin_sifting(end);
    if (!merges) {
      if (Result<> sifted = co_await sift(from, sifting); !sifted) co_return sifted;
    }
    if (merges || sifting->changes) {
      sifting = begin_sifting(end);
      if (Result<> replaced = co_await replace(from, sifting); !replaced) co_return replaced;
    }
    epoch_ = sifting->epoch;
    expiry_ = std::min(expiry_, sifting->expiry);
    co_return Result<>();
  }

  std::shared_ptr<Sifting> begin_sifting(Offset end) const {
    return std::make_shared<Sifting>(
        Sifting{.sieve = sieve_, .now_ms = now_ms_, .end = end, .epoch = epoch_});
  }

  io::Task<Result<>> sift(Offset from, std::shared_ptr<Sifting> sifting) {
    while (from < sifting->end) {
      const Offset next = contents_.segment_of(from).end;
      const Result<> walked = co_await walk_segment(
          workshop_, from, pace_, [sifting](BatchView batch, uint32_t) { return sifting->visit(batch); });
      if (!walked) co_return walked;
      from = next;
    }
    co_return Result<>();
  }

  io::Task<Result<>> replace(Offset from, std::shared_ptr<Sifting> sifting) {
    if (from < contents_.segments.front()->base)
      co_return fail(Errc::not_found, "{}: offset {} was deleted meanwhile", contents_.folder, from);
    const uint64_t bytes_before =
        contents_.segment_of(sifting->end - 1).log_end_position() - contents_.segment_of(from).log_position;
    sifting->writer = workshop_.begin_replacement(contents_.segment_of(from));
    if (Result<> sifted = co_await sift(from, sifting); !sifted) co_return sifted;
    if (!contents_.config.compacts)
      co_return fail(Errc::not_found, "{}: its cleanup.policy changed meanwhile", contents_.folder);
    // First, because a consumer that is told of an abort and never meets its marker skips the producer's
    // later transactions. If the swap then fails, a marker is left whose records an earlier round removed.
    if (!sifting->removed_markers.empty()) workshop_.forget_aborted(std::move(sifting->removed_markers));
    const uint64_t bytes_after = sifting->writer->segment().size;
    if (Result<> installed = co_await install(workshop_, sifting->writer); !installed) co_return installed;
    report_.bytes_before += bytes_before;
    report_.bytes_after += bytes_after;
    co_return Result<>();
  }

  Workshop& workshop_;
  const LogContents& contents_;
  Backlog backlog_;
  Pace pace_;
  int64_t now_ms_;
  std::shared_ptr<Sieve> sieve_;

  LeaderEpoch epoch_;  // Of the last batch that was cleaned.
  Expiry expiry_ = kNoExpiry;
  CompactionReport report_;
};

}  // namespace

// The dirty share, plus one for what has a deadline.
double compaction_need(const LogContents& contents, const CompactionBounds& bounds, int64_t now_ms) {
  constexpr double kLeastNeed = 0.001;
  if (!contents.config.compacts) return 0;
  const Backlog backlog = backlog_of(contents, bounds, now_ms);
  const double dirty_share =
      static_cast<double>(backlog.dirty_bytes) /
      static_cast<double>(std::max<uint64_t>(backlog.dirty_bytes + backlog.clean_bytes, 1));
  if (backlog.overdue || wants_roll(contents, now_ms)) return 1 + dirty_share;
  const bool dirty = backlog.dirty_bytes > 0 && dirty_share >= contents.config.min_dirty_ratio;
  return dirty || backlog.expired ? std::max(dirty_share, kLeastNeed) : 0;
}

io::Task<Result<CompactionReport>> compact(Workshop& workshop, CompactionBounds bounds) {
  const LogContents& contents = workshop.contents;
  const int64_t now_ms = workshop.clock.wall_ms();
  if (!contents.config.compacts) co_return CompactionReport();
  if (wants_roll(contents, now_ms)) {
    if (const Result<> rolled = workshop.roll(); !rolled) co_return fail(rolled.error());
  }
  const Backlog backlog = backlog_of(contents, bounds, now_ms);
  if (backlog.dirty_bytes == 0 && !backlog.expired) co_return CompactionReport();
  Round round(workshop, bounds, backlog, now_ms);
  co_return co_await round.run();
}

}  // namespace millrace::storage
