// The call that reads and searches records.
#include <algorithm>
#include <set>

#include "config/text.h"
#include "http/api/look.h"
#include "protocol/fetch.h"
#include "records/reader.h"
#include "records/weight.h"
#include "security/scram_text.h"

namespace millrace::http::api {
namespace {

using Fetched = protocol::FetchResponse::Partition;

constexpr size_t kMostRanges = 200;
constexpr int64_t kMostRecords = 500;
constexpr size_t kLongestSearch = 256;
constexpr size_t kMostShown = 64 << 10;  // Of a key, of a value, and of all a record's headers.
constexpr size_t kMostHeaders = 200;
constexpr size_t kLargestReply = 3 << 20;  // Before base64, and before the last record.
constexpr size_t kFieldOverhead = 40;
constexpr int32_t kFetchBytes = 1 << 20;
constexpr io::Duration kLongestScan = std::chrono::seconds(1);
// Later versions name topics by id.
constexpr client::Versions kFetchVersions{.max = 12};

struct Range {
  int32_t partition;
  int64_t next;
  int64_t to;
  int64_t room;  // For more records.
  BrokerId leader{};
  bool is_given_up = false;  // For this call.

  bool is_open() const { return !is_given_up && next < to && room > 0; }
};

// Reads until its ranges are done, or its time or its reply is used up. The first batch is always read.
class Scanner {
 public:
  Scanner(Session& session, const Arguments& arguments)
      : survey_(session.cluster()),
        clock_(session.context().clock),
        topic_(arguments["topic"].name()),
        search_(arguments["search"].is_null() ? ""
                                              : config::lowercase(arguments["search"].text(kLongestSearch))),
        committed_only_(arguments["committed_only"].flag()) {
    const int64_t limit = arguments["limit"].number(1, kMostRecords);
    std::set<int32_t> partitions;
    for (const Argument& item : arguments["ranges"].items(kMostRanges)) {
      const std::vector<Argument> parts = item.tuple(3);
      ranges_.push_back({parts[0].partition(), parts[1].offset(), parts[2].offset(), limit});
      if (!partitions.insert(ranges_.back().partition).second)
        item.reject("of a partition that no other range has");
    }
  }

  const std::string& topic() const { return topic_; }

  Answer run(const Layout::Topic& layout) {
    for (Range& range : ranges_) {
      if (const Expected<> exists = check_partition(layout, range.partition); !exists)
        co_return refuse(exists.error());
      range.leader = BrokerId(layout.partitions[static_cast<size_t>(range.partition)].leader_id);
      range.is_given_up = !range.leader.valid();
    }
    do {
      has_moved_ = false;
      std::set<BrokerId> leaders;
      for (const Range& range : ranges_) {
        if (range.is_open()) leaders.insert(range.leader);
      }
      std::vector<io::Task<>> fetches;
      fetches.reserve(leaders.size());
      for (const BrokerId leader : leaders) fetches.push_back(fetch(leader));
      co_await explain::all_of(std::move(fetches));
    } while (has_moved_ && !is_spent() && !failure_);
    // Otherwise the next call meets the same failure, once the caller has what came before it.
    if (failure_ && scanned_ == 0) co_return refuse(*failure_);
    JsonArray next;
    for (const Range& range : ranges_) next.push_back(offset_json(range.next));
    co_return JsonObject{{"records", std::move(records_)}, {"next", std::move(next)}, {"scanned", scanned_}};
  }

 private:
  bool is_spent() const { return reply_bytes_ >= kLargestReply || (deadline_ && clock_.now() >= *deadline_); }

  io::Task<> fetch(BrokerId leader) {
    std::map<int32_t, Range*> asked;
    for (Range& range : ranges_) {
      if (range.is_open() && range.leader == leader) asked[range.partition] = &range;
    }
    protocol::FetchRequest request{.max_bytes = kFetchBytes,
                                   .isolation_level = static_cast<int8_t>(committed_only_)};
    auto& wanted = request.topics.emplace_back(protocol::FetchRequest::Topic{topic_}).partitions;
    const int32_t share = kFetchBytes / static_cast<int32_t>(asked.size());
    for (const auto& [partition, range] : asked)
      wanted.push_back({.partition = partition, .fetch_offset = range->next, .partition_max_bytes = share});
    const auto reply = co_await survey_.ask(leader, std::move(request), kFetchVersions);
    if (!reply || reply->body.responses.empty()) co_return;
    std::vector<TopicPartition> outside;
    for (const Fetched& fetched : reply->body.responses[0].partitions) {
      const auto range = asked.find(fetched.partition_index);
      if (range == asked.end()) continue;
      if (fetched.error_code == ErrorCode::offset_out_of_range)
        outside.push_back({topic_, fetched.partition_index});
      take(*range->second, fetched);
    }
    if (outside.empty()) co_return;
    const explain::Leaders led{{leader, std::move(outside)}};
    for (const auto& [partition, start] : co_await explain::records_at(survey_, led, kBeginning)) {
      const auto range = asked.find(partition.partition);
      if (range == asked.end() || start.offset <= range->second->next) continue;
      range->second->is_given_up = false;
      advance(*range->second, start.offset);
    }
  }

  void take(Range& range, const Fetched& fetched) {
    const ErrorCode code = fetched.error_code;
    if (code != ErrorCode::none) {
      range.is_given_up = true;
      // The partition may be on its way to another leader.
      if (client::is_retriable(code) || code == ErrorCode::offset_out_of_range ||
          code == ErrorCode::unknown_topic_or_partition)
        return;
      failure_ =
          pass_on(client::refusal(code, client::subject(TopicPartition{topic_, range.partition}))).error();
      return;
    }
    auto aborted =
        fetched.aborted_transactions.value_or(std::vector<protocol::FetchResponse::AbortedTransaction>());
    for (const records::BatchView batch : records::Batches(std::get<ByteView>(fetched.records))) {
      if (!range.is_open() || is_spent()) return;
      if (!deadline_) deadline_ = clock_.now() + kLongestScan;
      const auto belongs_to = [&](const auto& run) {
        return batch.is_transactional() && run.producer_id == batch.producer_id().value &&
               run.first_offset <= batch.base_offset().value;
      };
      if (batch.is_control()) std::erase_if(aborted, belongs_to);
      if (batch.is_control() || batch.record_count() == 0 || std::ranges::any_of(aborted, belongs_to)) {
        advance(range, batch.next_offset().value);
      } else if (const Result<> read = read_batch(range, batch); !read) {
        range.is_given_up = true;
        failure_ = refuse(Status::unavailable, "CORRUPT_BATCH", "{}: offsets {} to {} cannot be shown: {}",
                          client::subject(TopicPartition{topic_, range.partition}), batch.base_offset(),
                          batch.last_offset(), read.error().message)
                       .error();
      }
    }
    if (range.next >= (committed_only_ ? fetched.last_stable_offset : fetched.high_watermark))
      range.is_given_up = true;
  }

  Result<> read_batch(Range& range, records::BatchView batch) {
    if (!batch.crc_ok()) return fail(Errc::corrupt_batch, "their batch is damaged");
    MILLRACE_TRY(records::weigh(batch, records::kHeaviestShown));
    bool has_stopped = false;
    MILLRACE_TRY(records::for_each_record(batch, [&](const records::Record& record) {
      if (has_stopped || record.offset.value < range.next) return;
      advance(range, record.offset.value);
      has_stopped = !range.is_open() || reply_bytes_ >= kLargestReply;
      if (has_stopped) return;
      ++scanned_;
      if (matches(record)) keep(range, record);
      advance(range, record.offset.value + 1);
    }));
    if (!has_stopped) advance(range, batch.next_offset().value);
    return {};
  }

  void advance(Range& range, int64_t offset) {
    offset = std::min(offset, range.to);
    has_moved_ = has_moved_ || offset > range.next;
    range.next = std::max(range.next, offset);
  }

  bool holds_search(records::NullableBytes bytes) const {
    return bytes && config::lowercase(as_text(*bytes)).contains(search_);
  }

  bool matches(const records::Record& record) const {
    return search_.empty() || holds_search(record.key) || holds_search(record.value) ||
           std::ranges::any_of(record.headers, [this](const records::Header& header) {
             return holds_search(as_bytes(header.key)) || holds_search(header.value);
           });
  }

  // As much of them as `room` has, which shrinks by that.
  ByteView cut(ByteView bytes, size_t& room) {
    const ByteView shown = bytes.first(std::min(bytes.size(), room));
    room -= shown.size();
    reply_bytes_ += shown.size() + kFieldOverhead;
    return shown;
  }

  Json bytes_json(records::NullableBytes bytes, size_t& room) {
    const ByteView shown = cut(bytes.value_or(ByteView()), room);
    if (!bytes) return {};
    return JsonObject{{"data", security::scram::to_base64(shown)}, {"size", bytes->size()}};
  }

  void keep(Range& range, const records::Record& record) {
    size_t for_key = kMostShown;
    size_t for_value = kMostShown;
    size_t for_headers = kMostShown;
    JsonArray headers;
    for (const records::Header& header : record.headers.first(std::min(record.headers.size(), kMostHeaders)))
      headers.push_back(
          JsonArray{as_text(cut(as_bytes(header.key), for_headers)), bytes_json(header.value, for_headers)});
    records_.push_back(JsonObject{{"partition", range.partition},
                                  {"offset", offset_json(record.offset.value)},
                                  {"timestamp", record.timestamp},
                                  {"key", bytes_json(record.key, for_key)},
                                  {"value", bytes_json(record.value, for_value)},
                                  {"headers", std::move(headers)}});
    reply_bytes_ += kFieldOverhead;
    --range.room;
  }

  explain::Survey survey_;
  const io::Clock& clock_;
  const std::string topic_;
  const std::string search_;  // In lower case.
  const bool committed_only_;
  std::vector<Range> ranges_;

  std::optional<io::Instant> deadline_;  // From the first batch on.
  bool has_moved_ = false;               // In this round.
  std::optional<Failure> failure_;
  JsonArray records_;
  size_t reply_bytes_ = 0;
  int64_t scanned_ = 0;
};

}  // namespace

Answer scan(Session& session, const Arguments& arguments) {
  Scanner scanner(session, arguments);
  if (arguments.fault()) co_return refuse(*arguments.fault());
  const Expected<Layout::Topic> topic = co_await topic_named(session, scanner.topic());
  if (!topic) co_return refuse(topic.error());
  co_return co_await scanner.run(*topic);
}

}  // namespace millrace::http::api
