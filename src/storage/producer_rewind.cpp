#include "storage/producer_rewind.h"

#include <algorithm>

#include "base/log.h"
#include "storage/survey.h"

namespace millrace::storage {
namespace {

constexpr uint32_t kStretchBytes = 256 << 10;
// Only headers are wanted, so most of a large batch is never read.
constexpr size_t kHeaderWindow = 16 << 10;

// What the damaged offsets held of transactions is taken from the state that knew them.
Result<> replay_transactions(io::Disk& disk, SegmentSource source, Offset end, const Transactions& known,
                             Transactions& transactions) {
  const auto pass_over = [&](Offset from, Offset to) {
    to = std::min(to, end);
    if (from < to) transactions.add(records::BatchView(known.lost_batch(from, to, LeaderEpoch(0)).view()));
  };
  if (const Result<> opened = source.open(disk); !opened) {
    if (opened.error().code != Errc::not_found) return opened;
    pass_over(source.segment.base, source.segment.end);
    return {};
  }
  const SharedBytes window = SharedBytes::allocate(kScanWindow);
  BatchScanner scanner(*source.file, window.span(), source.extent_from({0, source.segment.base}));
  Bytes buffer;
  while (!scanner.at_end() && scanner.place().offset < end) {
    auto batch = scanner.header();
    if (batch) batch = scanner.whole(buffer);
    if (!batch) {
      const Hole hole = measure_damage(scanner, source, scanner.place());
      pass_over(hole.from, hole.to);
      continue;
    }
    if (batch->last_offset() < end) transactions.add(*batch);
    scanner.advance();
  }
  return {};
}

}  // namespace

ProducerRewind::ProducerRewind(const LogContents& contents, const LogStart& known, Offset offset)
    : offset_(offset), producers_(contents.producers.snapshot()) {
  for (auto& [id, history] : producers_) {
    history.cut(offset);
    if (history.lacks_older()) ++lacking_;
  }
  if (!needs_reading()) return;
  known_ = known;
  for (const auto& segment : contents.segments) {
    if (segment->base >= offset) break;
    if (segment->end > known.offset) sources_.push_back(SegmentSource::of(contents, *segment));
  }
}

Result<ProducerSnapshot> ProducerRewind::run(io::Disk& disk) {
  if (const Result<> read = read_log(disk); !read) {
    if (read.error().code != Errc::corrupt_file && read.error().code != Errc::not_found)
      return fail(read.error());
    // Damage must not keep a log from getting rid of it.
    log::warn("{}; {} producers lose their batches from before it", read.error().message, lacking_);
  }
  std::erase_if(producers_, [](const auto& entry) { return entry.second.empty(); });
  return std::move(producers_);
}

Result<> ProducerRewind::read_log(io::Disk& disk) {
  for (; !sources_.empty() && needs_reading(); sources_.pop_back()) {
    MILLRACE_TRY(read_backwards(disk, sources_.back()));
  }
  fill_from(known_.producers);
  return {};
}

Result<> ProducerRewind::read_backwards(io::Disk& disk, SegmentSource& source) {
  MILLRACE_TRY(source.open(disk));
  const SegmentSummary& segment = source.segment;
  const ByteView index = source.offsets.held();
  uint32_t to = segment.size;
  uint32_t from = floor_position(index, offset_ - segment.base).value_or(0);
  while (true) {
    MILLRACE_TRY_VALUE(reached, read_stretch(source, from, to));
    if (from == 0 || reached <= known_.offset || !needs_reading()) return {};
    to = from;
    from = floor_position(index, INT64_MAX, to - std::min(to, kStretchBytes)).value_or(0);
  }
}

Result<Offset> ProducerRewind::read_stretch(const SegmentSource& log, uint32_t from, uint32_t to) {
  std::array<uint8_t, kHeaderWindow> window;
  BatchScanner scanner(*log.file, window,
                       {.base = log.segment.base, .from = from, .to = to, .index = log.offsets.held()});
  ProducerSnapshot found;
  Offset reached = offset_;
  for (; !scanner.at_end(); scanner.advance()) {
    const auto batch = scanner.header();
    if (!batch) return scanner.locate(batch.error(), log.path());
    reached = std::min(reached, batch->base_offset());
    if (batch->last_offset() >= offset_) break;
    if (!has_sequence(*batch)) continue;
    const auto producer = producers_.find(batch->producer_id());
    if (producer == producers_.end() || !producer->second.lacks_older()) continue;
    found[batch->producer_id()].add(*batch);
  }
  fill_from(found);
  return reached;
}

void ProducerRewind::fill_from(const ProducerSnapshot& older) {
  for (const auto& [id, history] : older) {
    const auto producer = producers_.find(id);
    if (producer == producers_.end() || !producer->second.lacks_older()) continue;
    producer->second.fill_from(history);
    if (!producer->second.lacks_older()) --lacking_;
  }
}

Result<Transactions> rewind_transactions(io::Disk& disk, const LogContents& contents, Offset end) {
  Transactions transactions;
  if (contents.producers.transactions.can_cut(end)) {
    transactions = contents.producers.transactions;
    transactions.cut(end);
    return transactions;
  }
  for (const auto& segment : contents.segments) {
    if (segment->base >= end) break;
    MILLRACE_TRY(replay_transactions(disk, SegmentSource::of(contents, *segment), end,
                                     contents.producers.transactions, transactions));
  }
  return transactions;
}

}  // namespace millrace::storage
