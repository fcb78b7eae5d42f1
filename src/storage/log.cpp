#include "storage/log.h"

#include <algorithm>

#include "storage/compaction/compaction.h"
#include "storage/cut.h"
#include "storage/log_parts.h"
#include "storage/mend.h"
#include "storage/segment_cache.h"
#include "storage/trim.h"

namespace millrace::storage {

Log::Log(LoopStorage& storage, StoredLog stored, const LogConfig& config)
    : parts_(std::make_unique<Parts>(storage, std::move(stored))) {
  configure(config);
}

Log::~Log() = default;

void Log::configure(const LogConfig& config) { parts_->contents.config = config; }

Offset Log::start_offset() const { return parts_->contents.start.offset; }
Offset Log::end_offset() const { return parts_->contents.end_offset(); }
uint64_t Log::size_bytes() const { return parts_->contents.size_bytes(); }
size_t Log::segment_count() const { return parts_->contents.segments.size(); }

const Error* Log::failure() const {
  const std::optional<Error>& failure = parts_->contents.failure;
  return failure ? &*failure : nullptr;
}

void Log::fail_with(const Error& error) {
  parts_->contents.stop(error);
  parts_->keeper->advance();
}

void Log::on_trouble(std::function<void()> tell) {
  LogContents& contents = parts_->contents;
  contents.on_trouble = [&timer = parts_->trouble_timer, tell = std::move(tell)] {
    if (!timer.pending()) timer.start(io::Duration(0), tell);
  };
  if (contents.failure || !contents.damage().empty()) contents.report_trouble();
}

Result<Staged> Log::stage(SharedBytes batch, LeaderEpoch epoch) {
  return parts_->appender.stage(std::move(batch), epoch);
}

bool Log::has_staged() const { return parts_->appender.has_staged(); }

bool Log::knows_producer(ProducerId id) const { return parts_->contents.producers.knows(id); }

Result<> Log::write_staged() {
  MILLRACE_CHECK(!is_paused());
  parts_->used = true;
  Result<> written = parts_->appender.write_staged();
  parts_->keeper->advance();
  return written;
}

Result<> Log::append_replicated(SharedBytes batches, Offset gaps_below) {
  MILLRACE_CHECK(!is_paused());
  parts_->used = true;
  Result<> written = parts_->appender.append_replicated(std::move(batches), gaps_below);
  parts_->keeper->advance();
  return written;
}

Result<> Log::append_imported(SharedBytes batches, Offset gaps_below) {
  parts_->contents.producers.age_by_batch_time(true);
  Result<> written = append_replicated(std::move(batches), gaps_below);
  parts_->contents.producers.age_by_batch_time(false);
  return written;
}

std::optional<io::Future<io::Done>> Log::wait_for_descriptor() {
  if (is_paused()) return resumed();
  if (parts_->contents.active().file || !parts_->contents.serving()) return {};
  return parts_->storage.segments->wait_for_room();
}

std::optional<ProducerView> Log::producer(ProducerId id) const { return parts_->contents.producers.view(id); }
std::vector<ProducerView> Log::producers() const { return parts_->contents.producers.views(); }

void Log::disown_producers(ProducerId ids, Offset end) { parts_->contents.producers.disown(ids, end); }

Offset Log::stable_offset(Offset high_watermark) const {
  const Offset stable = parts_->contents.producers.transactions.stable_offset(high_watermark);
  return std::min(high_watermark, std::max(stable, start_offset()));
}

std::vector<AbortedTransaction> Log::aborted_between(Offset from, Offset to) const {
  return parts_->contents.producers.aborted_between(from, to);
}

bool Log::has_unsaved_gap() const { return parts_->keeper->has_unsaved_gap(); }
io::Future<Result<>> Log::sync() { return parts_->keeper->sync(); }
Offset Log::synced_offset() const { return parts_->keeper->synced_offset(); }

Result<std::optional<Fetched>> Log::try_read(const ReadRequest& request) {
  // A consumer that waits at the end does not keep a log awake.
  parts_->used |= request.from < end_offset();
  return parts_->reader.try_read(request);
}

io::Future<Result<Fetched>> Log::read(const ReadRequest& request) {
  parts_->used |= request.from < end_offset();
  return parts_->reader.read(request);
}

uint64_t Log::bytes_between(Offset from, Offset limit) const {
  return parts_->reader.bytes_between(from, limit);
}

io::Future<Result<std::optional<TimedOffset>>> Log::offset_for_time(int64_t timestamp, Offset limit) {
  return parts_->reader.offset_for_time(timestamp, limit);
}

io::Future<Result<std::optional<TimedOffset>>> Log::offset_of_max_timestamp(Offset limit) {
  return parts_->reader.offset_of_max_timestamp(limit);
}

void Log::begin_epoch(LeaderEpoch epoch) {
  MILLRACE_CHECK(!has_staged());
  parts_->contents.unsaved |= parts_->contents.epochs.begin(epoch, end_offset());
}

LeaderEpoch Log::latest_epoch() const { return parts_->contents.epochs.latest(); }
LeaderEpoch Log::last_batch_epoch() const { return parts_->contents.last_batch_epoch(); }
LeaderEpoch Log::epoch_of(Offset offset) const { return parts_->contents.epochs.epoch_of(offset); }
EpochEnd Log::end_of_epoch(LeaderEpoch epoch) const {
  return parts_->contents.epochs.end_of(epoch, end_offset());
}

void Log::maintain(int64_t now_wall_ms, Offset high_watermark) {
  LogContents& contents = parts_->contents;
  if (contents.closed || contents.cutting || contents.failure) return;
  contents.unsaved |= std::exchange(contents.high_watermark, high_watermark) != high_watermark;
  contents.unsaved |= contents.producers.expire(now_wall_ms, contents.config.producer_expiry_ms);
  contents.producers.transactions.settle(high_watermark);
  parts_->apply_retention(now_wall_ms, high_watermark);
  parts_->keeper->tick();
  parts_->storage.pages->enforce();
  parts_->release_if_idle();
}

bool Log::needs_maintenance() const {
  if (parts_->contents.closed || parts_->contents.failure) return false;
  return parts_->used || parts_->last_used || parts_->keeper->has_work_ahead();
}

Offset Log::stored_high_watermark() const {
  return std::clamp(parts_->contents.saved_high_watermark, start_offset(), end_offset());
}

io::Future<Result<>> Log::delete_before(Offset start) {
  if (Result<> serving = parts_->contents.serving(); !serving || start <= start_offset())
    return ready(std::move(serving));
  if (start > end_offset()) {
    return ready<void>(
        fail(Errc::offset_out_of_range, "offset {} is past the log's end, {}", start, end_offset()));
  }
  if (Result<> rolled = parts_->roll_if_emptied_by(start); !rolled) return ready(std::move(rolled));
  return parts_->keeper->delete_before(start);
}

Bytes Log::state_at_start() const { return encode_start_state(parts_->contents.start); }

io::Future<Result<Scrubbed>> Log::scrub(Offset from, uint64_t max_bytes) {
  return launch(parts_->scrubs, parts_->inspector.scrub(from, max_bytes));
}

std::vector<Damage> Log::damage() const { return parts_->contents.damage(); }

io::Future<Result<Copy>> Log::copy(CopyRequest request, Offset high_watermark) {
  parts_->used = true;
  return parts_->reader.copy(request, high_watermark);
}

io::Future<Result<>> Log::mend(CopySource source, Offset give_up_from) {
  return parts_->chores.start(
      storage::mend(parts_->chores, parts_->inspector, std::move(source), give_up_from),
      Chores::Priority::urgent);
}

double Log::compaction_need(const CompactionBounds& bounds) const {
  if (!parts_->contents.serving()) return 0;
  return storage::compaction_need(parts_->contents, bounds, parts_->storage.clock.wall_ms());
}

io::Future<Result<CompactionReport>> Log::compact(const CompactionBounds& bounds) {
  // Each checkpoint that saves a gap must show it as committed, or no follower would take it after a restart.
  parts_->contents.high_watermark = std::max(parts_->contents.high_watermark, bounds.stable);
  return parts_->chores.start(storage::compact(parts_->chores, bounds));
}

CleanState Log::clean_state() const {
  CleanState state = parts_->contents.clean;
  state.offset = std::max(state.offset, start_offset());
  return state;
}

bool Log::needs_trim(Offset high_watermark) const {
  return parts_->contents.serving() &&
         storage::needs_trim(parts_->contents, parts_->storage.clock.wall_ms(), high_watermark);
}

io::Future<Result<>> Log::trim(Offset high_watermark) {
  return parts_->chores.start(storage::trim(parts_->chores, high_watermark));
}

io::Future<Result<>> Log::truncate(Offset end) {
  if (Result<> serving = parts_->contents.serving(); !serving) return ready(std::move(serving));
  if (end < start_offset() || end >= end_offset()) {
    return ready<void>(fail(Errc::offset_out_of_range,
                            "cannot cut at offset {} a log that runs from {} to {}", end, start_offset(),
                            end_offset()));
  }
  return parts_->begin_cut(
      [folder = parts_->contents.folder, end](io::Disk& disk) { return plan_truncation(disk, folder, end); });
}

io::Future<Result<>> Log::restart_at(Offset start, Bytes state) {
  if (Result<> serving = parts_->contents.serving(); !serving) return ready(std::move(serving));
  return parts_->begin_cut([start, state = std::move(state)](io::Disk&) -> Result<Bytes> {
    MILLRACE_TRY_VALUE(decoded, decode_start_state(start, state));
    return plan_restart(std::move(decoded));
  });
}

io::Future<Result<>> Log::close() {
  return parts_->begin_ending([&parts = *parts_] { parts.close(); });
}

io::Future<Result<>> Log::remove() {
  return parts_->begin_ending([&parts = *parts_] { parts.remove(); });
}

}  // namespace millrace::storage
