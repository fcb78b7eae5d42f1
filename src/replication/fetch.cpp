#include "replication/fetch.h"

#include <algorithm>

#include "records/batch.h"
#include "replication/fetch_rules.h"
#include "replication/throttles.h"

namespace millrace::replication {
namespace {

// So little is not worth a write to a counter that all loops share.
constexpr size_t kUncountedBytes = 16 << 10;

// What one loop found for its share of the items.
struct Reading {
  std::vector<FetchOutcome> outcomes;
  size_t available = 0;  // Bytes that count toward min_bytes; a read stops short at a segment's end.
  bool urgent = false;   // Something that the reader must hear at once.
  size_t in_memory = 0;  // Bytes of batches.
  io::MemoryLease lease;
};

// Collects the newest reading of each share. Lives on the loop that asked.
class Collector {
 public:
  Collector(size_t shares, size_t min_bytes) : readings_(shares), min_bytes_(min_bytes) {}

  io::Future<io::Done> finished() const { return promise_.future(); }
  Reading& reading(size_t share) { return *readings_[share]; }

  void receive(size_t share, Reading reading) {
    if (finished_) return;
    readings_[share] = std::move(reading);
    finish_if_ready();
  }

  void expire() {
    min_bytes_ = 0;
    if (!finished_) finish_if_ready();
  }

 private:
  void finish_if_ready() {
    size_t available = 0;
    bool urgent = false;
    for (const std::optional<Reading>& reading : readings_) {
      if (!reading) return;
      available += reading->available;
      urgent = urgent || reading->urgent;
    }
    finished_ = urgent || available >= min_bytes_;
    if (finished_) promise_.set({});
  }

  std::vector<std::optional<Reading>> readings_;
  size_t min_bytes_;
  bool finished_ = false;
  io::Promise<io::Done> promise_;
};

// The items of one loop. It reads them there, and again after each change, for as long as the asking loop
// holds it; so a long poll ends with data in hand and no hop to call it off. Either loop may free it.
class Share final : public Watcher, public std::enable_shared_from_this<Share> {
 public:
  Share(AllReplicas all, size_t loop, const FetchPlan& plan, size_t index, std::weak_ptr<Collector> collector)
      : all_(all),
        replicas_(*all[loop]),
        by_(plan.by),
        memory_(plan.memory),
        max_bytes_(plan.max_bytes),
        min_bytes_(plan.max_wait > io::Duration::zero() ? plan.min_bytes : 0),
        index_(index),
        collector_(std::move(collector)) {}

  void add(const FetchPlan::Item& item) { items_.push_back(item); }

  void start() {
    if (&replicas_.loop() == home_) return read_now();
    replicas_.loop().post(read_if_still_wanted());
  }

  void on_change() override {
    if (!std::exchange(changed_, true) && !reading_) read_again();
  }

 private:
  void read_now() { replicas_.scope().spawn(read(shared_from_this())); }

  io::Callback read_if_still_wanted() {
    return [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->read_now();
    };
  }

  // Each reading covers every item. Where many appends may pass before min_bytes is met, spacing the readings
  // out keeps their cost a small, fixed share of the loop's time.
  void read_again() {
    constexpr std::chrono::microseconds kPauseForEachItem{50};
    if (min_bytes_ <= 1 || readings_ < 2) return replicas_.loop().post(read_if_still_wanted());
    replicas_.loop().schedule(kPauseForEachItem * items_.size(), read_if_still_wanted());
  }

  io::Task<> read(std::shared_ptr<Share> /*keep_alive*/) {
    reading_ = true;
    changed_ = false;
    if (readings_++ == 0 && by_.follower.valid()) report_positions(replicas_, by_, items_);
    tickets_.resize(items_.size());
    Reading reading{std::vector<FetchOutcome>(items_.size())};
    size_t taken = 0;
    // A range holds its file open until it is sent. The partitions left over have their turn in a later
    // fetch.
    size_t files_left = std::max<size_t>(replicas_.max_open_files() / 4, 1);
    for (size_t i = 0; i < items_.size(); ++i) {
      const FetchPlan::Item& item = items_[i];
      FetchOutcome& outcome = reading.outcomes[i];
      Partition* partition = inspect(replicas_, by_, item, outcome);
      // Not even a new high watermark ends its wait: it could not take that up, and would ask again at once.
      if (partition != nullptr && is_metered() && is_held_back(*partition, item)) continue;
      if (partition != nullptr) {
        const size_t room =
            files_left == 0 ? 0 : std::min(item.max_bytes, max_bytes_ - std::min(taken, max_bytes_));
        const storage::ReadRequest request{
            item.offset, limit_of(*partition, outcome), room,
            taken == 0,  by_.follower.valid(),          is_short_of_memory(reading)};
        const size_t waiting = partition->log().bytes_between(item.offset, request.limit);
        if (min_bytes_ > 1 || (min_bytes_ == 1 && waiting == 0)) watch(i, *partition);
        Result<std::optional<storage::Fetched>> fetched;
        if (waiting == 0 || !is_catching_up(*partition, item)) fetched = partition->try_read(request);
        if (fetched && !*fetched)
          fetched = co_await read_cold(item, partition->read(request), outcome.leader_epoch);
        keep(item, std::move(fetched), outcome);
        if (is_metered()) charge(item, outcome);
        count_memory(outcome.batches, reading);
        taken += io::size_of(outcome.batches);
        files_left -= std::holds_alternative<io::FileRange>(outcome.batches) ? 1 : 0;
        reading.available += std::max(io::size_of(outcome.batches), std::min(waiting, item.max_bytes));
      }
      reading.urgent =
          reading.urgent || outcome.urgent() || outcome.high_watermark > item.known_high_watermark;
    }
    const bool enough = reading.urgent || reading.available >= min_bytes_;
    deliver(std::move(reading));
    // Left set, this keeps later changes from starting a read that nobody needs.
    reading_ = enough;
    if (changed_ && !enough) read_again();
  }

  bool is_metered() const { return by_.follower.valid() && replicas_.throttles().any(); }

  // If so, it is read again when the throttle allows.
  bool is_held_back(const Partition& partition, const FetchPlan::Item& item) {
    if (item.offset >= partition.end_offset()) return false;
    const io::Duration wait = replicas_.throttles().wait_to_send(partition, by_.follower);
    if (wait <= io::Duration()) return false;
    if (std::exchange(awaits_throttle_, true)) return true;
    replicas_.loop().schedule(wait, [weak = weak_from_this()] {
      const auto self = weak.lock();
      if (!self) return;
      self->awaits_throttle_ = false;
      self->on_change();
    });
    return true;
  }

  void charge(const FetchPlan::Item& item, const FetchOutcome& outcome) const {
    const size_t bytes = io::size_of(outcome.batches);
    if (bytes == 0) return;
    if (const Result<Partition*> partition = replicas_.find(item.partition)) {
      replicas_.throttles().note_sent(
          **partition, by_.follower,
          {bytes, item.offset, item.offset + outcome.records, (*partition)->end_offset()});
    }
  }

  bool is_short_of_memory(const Reading& reading) const {
    return memory_ != nullptr && reading.in_memory > 0 && !(*memory_)->plentiful();
  }

  void count_memory(const io::Payload& batches, Reading& reading) const {
    if (memory_ == nullptr || !std::holds_alternative<SharedBytes>(batches)) return;
    reading.in_memory += io::size_of(batches);
    if (reading.in_memory <= reading.lease.size() + kUncountedBytes) return;
    if (reading.lease.size() == 0) reading.lease = io::MemoryLease(*memory_, 0);
    reading.lease.resize(reading.in_memory);
  }

  // What such a follower gets is checked, even from the page cache. It would take a damaged offset for a gap,
  // and at any other damage it would be stuck until the next scrub.
  bool is_catching_up(const Partition& partition, const FetchPlan::Item& item) const {
    const Leadership* leadership = partition.leadership();
    return by_.follower.valid() && leadership != nullptr &&
           (item.offset < partition.high_watermark() || !leadership->in_isr(by_.follower));
  }

  Offset limit_of(const Partition& partition, const FetchOutcome& outcome) const {
    if (by_.follower.valid()) return partition.end_offset();
    return by_.read_committed ? outcome.stable_offset : outcome.high_watermark;
  }

  // The follower's other partitions wait for this read too, whichever loop owns them.
  io::Task<Result<storage::Fetched>> read_cold(FetchPlan::Item item,
                                               io::Future<Result<storage::Fetched>> read, LeaderEpoch epoch) {
    tell_follower_clocks(&FollowerClocks::begin_slow_read);
    Result<storage::Fetched> fetched = co_await read;
    tell_follower_clocks(&FollowerClocks::end_slow_read);
    if (!replicas_.find_replica(item.partition, epoch))
      co_return fail(Errc::not_leader, "the leader changed during the read");
    co_return fetched;
  }

  void tell_follower_clocks(void (FollowerClocks::*event)(BrokerId)) const {
    if (!by_.follower.valid()) return;
    for (Replicas* replicas : all_) {
      io::run_on(replicas->loop(),
                 [replicas, event, id = by_.follower] { (replicas->follower_clocks().*event)(id); });
    }
  }

  void watch(size_t item, Partition& partition) {
    if (by_.follower.valid()) partition.append_watchers().add(weak_from_this(), tickets_[item].append);
    if (!by_.follower.valid() || items_[item].known_high_watermark < Offset(INT64_MAX)) {
      partition.commit_watchers().add(weak_from_this(), tickets_[item].commit);
    }
  }

  void keep(const FetchPlan::Item& item, Result<std::optional<storage::Fetched>> fetched,
            FetchOutcome& outcome) const {
    if (!fetched) {
      outcome.error = fetched.error().code;
      return;
    }
    if (by_.read_committed && (*fetched)->next_offset > item.offset) {
      // All transactions in these batches had ended before the read began. Only a new start forgets them.
      const Result<Partition*> partition = replicas_.find_replica(item.partition, outcome.leader_epoch);
      if (!partition || item.offset < (*partition)->start_offset()) {
        outcome.error = Errc::not_leader;
        return;
      }
      outcome.aborted = (*partition)->log().aborted_between(item.offset, (*fetched)->next_offset);
    }
    outcome.records = (*fetched)->next_offset - item.offset;
    outcome.batches = std::move((*fetched)->batches);
  }

  void deliver(Reading reading) {
    auto hand_over = [collector = collector_, index = index_, reading = std::move(reading)]() mutable {
      if (const auto alive = collector.lock()) alive->receive(index, std::move(reading));
    };
    if (home_ == io::Loop::current()) return hand_over();
    home_->post(std::move(hand_over));
  }

  struct Tickets {
    uint64_t append = 0;
    uint64_t commit = 0;
  };

  const AllReplicas all_;
  Replicas& replicas_;
  const Fetching by_;
  const std::shared_ptr<io::MemoryBudget>* const memory_;
  io::Loop* const home_ = io::Loop::current();
  const size_t max_bytes_;
  const size_t min_bytes_;
  const size_t index_;
  const std::weak_ptr<Collector> collector_;
  std::vector<FetchPlan::Item> items_;

  // These belong to the partitions' loop.
  std::vector<Tickets> tickets_;
  size_t readings_ = 0;
  bool reading_ = false;
  bool changed_ = false;
  bool awaits_throttle_ = false;
};

// Readers drop a partial batch at the end, but fail on one with no whole batch before it.
io::Payload cut_to(size_t size, io::Payload batches) {
  if (size < records::kBatchHeaderSize) return {};
  if (const auto* bytes = std::get_if<SharedBytes>(&batches)) {
    return bytes->slice(0, records::BatchView(bytes->view()).size() <= size ? size : 0);
  }
  const auto& range = std::get<io::FileRange>(batches);
  std::array<uint8_t, records::kBatchHeaderSize> header;
  if (range.file->read_cached_at(range.position, header) < header.size() ||
      records::BatchView(header).size() > size)
    return {};
  return io::FileRange{range.file, range.position, size};
}

// Each loop read as if it were alone, so the limits are applied again over them all.
void hold_to_limits(const FetchPlan& plan, std::vector<FetchOutcome>& outcomes) {
  size_t taken = 0;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    io::Payload& batches = outcomes[i].batches;
    const size_t room = std::min(plan.items[i].max_bytes, plan.max_bytes - std::min(taken, plan.max_bytes));
    if (const size_t size = io::size_of(batches); taken > 0 && size > room) {
      batches = cut_to(room, std::move(batches));
      const double share = static_cast<double>(io::size_of(batches)) / static_cast<double>(size);
      outcomes[i].records = static_cast<int64_t>(static_cast<double>(outcomes[i].records) * share);
    }
    taken += io::size_of(batches);
  }
}

}  // namespace

io::Task<std::vector<FetchOutcome>> fetch(AllReplicas all, FetchPlan plan) {
  std::vector<FetchOutcome> outcomes;
  if (plan.items.empty()) co_return outcomes;

  constexpr size_t kNone = SIZE_MAX;
  std::vector<size_t> share_of_loop(all.size(), kNone);
  size_t share_count = 0;
  for (const FetchPlan::Item& item : plan.items) {
    size_t& share = share_of_loop[loop_index_of(item.partition, all.size())];
    if (share == kNone) share = share_count++;
  }

  const bool waits = plan.max_wait > io::Duration::zero();
  const auto collector = std::make_shared<Collector>(share_count, waits ? plan.min_bytes : 0);
  const io::Future<io::Done> finished = collector->finished();
  std::vector<std::shared_ptr<Share>> shares(share_count);
  for (const FetchPlan::Item& item : plan.items) {
    const size_t loop = loop_index_of(item.partition, all.size());
    std::shared_ptr<Share>& share = shares[share_of_loop[loop]];
    if (!share) share = std::make_shared<Share>(all, loop, plan, share_of_loop[loop], collector);
    share->add(item);
  }
  for (const std::shared_ptr<Share>& share : shares) share->start();

  io::Timer deadline;
  if (waits && !finished.ready()) deadline.start(plan.max_wait, [&] { collector->expire(); });
  co_await finished;

  outcomes.reserve(plan.items.size());
  std::vector<size_t> taken(share_count);
  for (const FetchPlan::Item& item : plan.items) {
    const size_t share = share_of_loop[loop_index_of(item.partition, all.size())];
    outcomes.push_back(std::move(collector->reading(share).outcomes[taken[share]++]));
  }
  hold_to_limits(plan, outcomes);
  co_return outcomes;
}

}  // namespace millrace::replication
