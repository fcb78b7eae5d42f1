#include "migrate/verify.h"

#include "migrate/comparison.h"
#include "protocol/fetch.h"

namespace millrace::migrate {
namespace {

using records::BatchView;

constexpr size_t kPartitionsAtOnce = 4;
constexpr int32_t kPageBytes = 2 << 20;
constexpr client::Versions kByName{.max = 12};

// Reads one side of a partition from an offset on, as far as transactions have ended.
class Reader {
 public:
  struct Batch {
    BatchView view;
    bool aborted;
  };

  Reader(const Site& site, TopicPartition partition, int64_t from)
      : site_(site), partition_(std::move(partition)), next_(from) {}

  // The log must go on. Kind::out_of_range if it starts later by now.
  io::Task<Outcome<>> fill() {
    Attempts attempts = site_.attempts();
    const Outcome<> read = co_await client::ask_leaders(
        site_.cluster, {partition_}, attempts,
        [this](client::Channel& leader, const client::Led& led) { return fetch(leader, led); });
    if (!read) co_return site_.blame(read.error());
    co_return read;
  }

  bool empty() const { return batches_.empty(); }
  const Batch& front() const { return batches_.front(); }
  void pop() { batches_.pop_front(); }
  // Whether the leader had more when it last answered.
  bool has_more() const { return next_ < stable_end_; }

 private:
  io::Task<Outcome<client::Codes>> fetch(client::Channel& leader, const client::Led& led) {
    protocol::FetchRequest request{.max_bytes = kPageBytes,
                                   .isolation_level = std::to_underlying(Isolation::read_committed)};
    request.topics.push_back({.topic = partition_.topic});
    request.topics[0].partitions.push_back({.partition = partition_.partition,
                                            .current_leader_epoch = led.begin()->second.begin()->second.value,
                                            .fetch_offset = next_,
                                            .partition_max_bytes = kPageBytes});
    const auto reply = co_await leader.call(request, kByName);
    if (!reply) co_return failure(reply.error());
    // A broker that throttles, or has just become the leader, may give nothing for a while.
    client::Codes codes{{partition_, ErrorCode::offset_not_available}};
    if (reply->body.responses.empty() || reply->body.responses[0].partitions.empty()) co_return codes;
    const auto& answer = reply->body.responses[0].partitions[0];
    if (answer.error_code == ErrorCode::none) take(answer, reply->frame);
    if (answer.error_code != ErrorCode::none || !empty()) codes[partition_] = answer.error_code;
    co_return codes;
  }

  // A producer has one transaction at a time, so its next marker is the one that aborts.
  void take(const protocol::FetchResponse::Partition& answer, const SharedBytes& frame) {
    frame_ = frame;
    stable_end_ = answer.last_stable_offset;
    std::multimap<int64_t, ProducerId> aborts;
    if (answer.aborted_transactions) {
      for (const auto& [producer, first_offset] : *answer.aborted_transactions)
        aborts.emplace(first_offset, producer);
    }
    std::set<ProducerId> aborting;
    for (const BatchView batch : records::Batches(std::get<ByteView>(answer.records))) {
      for (; !aborts.empty() && aborts.begin()->first <= batch.last_offset().value;
           aborts.erase(aborts.begin()))
        aborting.insert(aborts.begin()->second);
      if (batch.is_control()) aborting.erase(batch.producer_id());
      if (batch.next_offset().value <= next_) continue;
      batches_.push_back({batch, batch.is_transactional() && aborting.contains(batch.producer_id())});
      next_ = batch.next_offset().value;
    }
  }

  const Site& site_;
  const TopicPartition partition_;
  int64_t next_;
  int64_t stable_end_ = -1;
  SharedBytes frame_;
  std::deque<Batch> batches_;
};

io::Task<Outcome<>> make_pass(const Session& session, const Verdict& verdict, Comparison& comparison) {
  std::array readers{Reader(session.source, verdict.partition, verdict.from),
                     Reader(session.target, verdict.partition, verdict.from)};
  while (const std::optional<Side> side = comparison.wanted()) {
    Reader& reader = readers[*side];
    if (reader.empty()) {
      if (const Outcome<> filled = co_await reader.fill(); !filled) co_return filled;
    }
    comparison.add(*side, reader.front().view, reader.front().aborted);
    if (reader.front().view.next_offset().value <= verdict.to) reader.pop();
  }
  for (Reader& reader : readers) {
    while (comparison.has_unequal_keys() && (!reader.empty() || reader.has_more())) {
      if (reader.empty()) {
        if (const Outcome<> filled = co_await reader.fill(); !filled) co_return filled;
      }
      for (; !reader.empty(); reader.pop()) comparison.excuse(reader.front().view, reader.front().aborted);
    }
  }
  co_return Outcome<>();
}

// Follows the start, if retention moves it meanwhile.
io::Task<Outcome<>> compare(const Session& session, bool compacts, Verdict& verdict) {
  while (true) {
    Comparison comparison(verdict.from, verdict.to, compacts);
    Outcome<> passed;
    do {
      passed = co_await make_pass(session, verdict, comparison);
    } while (passed && comparison.begin_next_pass());
    if (passed) {
      verdict.records = comparison.records();
      verdict.checksum = comparison.checksum();
      verdict.difference = comparison.difference();
    }
    if (passed || passed.error().kind() != Kind::out_of_range) co_return passed;
    const int64_t before = verdict.from;
    for (const Site* site : {&session.source, &session.target}) {
      const Outcome<Offsets> starts = co_await site->offsets({verdict.partition}, kBeginning);
      if (!starts) co_return failure(starts.error());
      verdict.from = std::max(verdict.from, std::min(starts->at(verdict.partition), verdict.to));
    }
    if (verdict.from == before) co_return passed;
  }
}

io::Task<Outcome<>> judge(Session& session, bool compacts, Verdict& verdict) {
  if (verdict.difference.empty() && verdict.from < verdict.to) {
    Outcome<> compared = co_await compare(session, compacts, verdict);
    // A cleaner that overtakes the reader can take a tombstone whose value has been read.
    if (compared && compacts && !verdict.difference.empty())
      compared = co_await compare(session, compacts, verdict);
    if (!compared) co_return compared;
  }
  ++session.status.verified;
  session.observer.verdict(verdict);
  co_return Outcome<>();
}

struct Bounds {
  Offsets starts;
  Offsets stable_ends;
  Offsets ends;
};

io::Task<Outcome<Bounds>> bounds_of(const Site& site, const std::vector<TopicPartition>& partitions) {
  auto starts = co_await site.offsets(partitions, kBeginning);
  if (!starts) co_return failure(starts.error());
  auto stable_ends = co_await site.offsets(partitions, kEnd, Isolation::read_committed);
  if (!stable_ends) co_return failure(stable_ends.error());
  auto ends = co_await site.offsets(partitions, kEnd);
  if (!ends) co_return failure(ends.error());
  co_return Bounds{std::move(*starts), std::move(*stable_ends), std::move(*ends)};
}

// With what the ends alone show. A copy that is open has its own retention, and its own writers.
Verdict outline(const TopicPartition& partition, bool is_open, const Bounds& original, const Bounds& copy) {
  Verdict verdict{.partition = partition};
  const int64_t start = original.starts.at(partition);
  const int64_t end = original.ends.at(partition);
  if (!copy.ends.contains(partition)) {
    verdict.difference = "the target does not have it";
    return verdict;
  }
  verdict.to = std::min(original.stable_ends.at(partition), copy.stable_ends.at(partition));
  verdict.from = std::min(std::max(start, copy.starts.at(partition)), verdict.to);
  verdict.beyond = std::max<int64_t>(end - std::max(verdict.to, start), 0);
  if (const int64_t copied = copy.ends.at(partition); is_open ? copied < end : copied > end) {
    verdict.difference = fmt::format("the source ends at offset {}, and the target at {}", end, copied);
  } else if (!is_open && copy.starts.at(partition) > start) {
    verdict.difference = fmt::format("the source starts at offset {}, and the target only at {}", start,
                                     copy.starts.at(partition));
  }
  return verdict;
}

}  // namespace

io::Task<Outcome<int64_t>> verify(Session& session, const Pairs& pairs) {
  const std::vector<TopicPartition> partitions = partitions_of(pairs);
  std::vector<TopicPartition> copied = partitions;
  std::erase_if(copied, [&](const TopicPartition& partition) {
    return partition.partition >= pairs.at(partition.topic).target_partitions;
  });
  // The copy first, so that it cannot seem to be ahead.
  const Outcome<Bounds> copy = co_await bounds_of(session.target, copied);
  if (!copy) co_return failure(copy.error());
  const Outcome<Bounds> original = co_await bounds_of(session.source, partitions);
  if (!original) co_return failure(original.error());

  std::vector<Verdict> verdicts;
  verdicts.reserve(partitions.size());
  for (const TopicPartition& partition : partitions) {
    const bool is_open = pairs.at(partition.topic).standing == Pair::Standing::opened;
    verdicts.push_back(outline(partition, is_open, *original, *copy));
  }
  const Outcome<> judged = co_await in_parallel(verdicts.size(), kPartitionsAtOnce, [&](size_t index) {
    return judge(session, pairs.at(verdicts[index].partition.topic).compacts, verdicts[index]);
  });
  if (!judged) co_return failure(judged.error());
  co_return std::ranges::count_if(verdicts,
                                  [](const Verdict& verdict) { return !verdict.difference.empty(); });
}

}  // namespace millrace::migrate
