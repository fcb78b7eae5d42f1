// What leaders say of their logs: offsets, timestamps and records.
#include "client/offsets.h"
#include "explain/gather/survey.h"
#include "protocol/fetch.h"
#include "protocol/list_offsets.h"

namespace millrace::explain {
namespace {

using client::Isolation;
using Found = std::map<TopicPartition, TimedOffset>;
using Names = std::vector<TopicPartition>;

constexpr int32_t kMaxFetchBytes = 8 << 20;
// Later versions name topics by id.
constexpr client::Versions kFetchVersions{.max = 12};

io::Task<> list_at(Survey& survey, BrokerId leader, const Names& names, int64_t time, Isolation isolation,
                   Found& found) {
  protocol::ListOffsetsRequest request{.replica_id = -1, .isolation_level = std::to_underlying(isolation)};
  for (const auto& [topic, index] : names)
    client::entry_for(request.topics, topic)
        .partitions.push_back({.partition_index = index, .timestamp = time});
  const client::Versions versions{.min = static_cast<int16_t>(time == kHighestTimestamp ? 7 : 2), .max = 9};
  const auto reply = co_await survey.ask(leader, std::move(request), versions);
  const std::string what = fmt::format("Offsets at broker {}", leader);
  if (!reply) co_return survey.miss(what, reply.error());
  for (const auto& topic : reply->body.topics) {
    for (const auto& partition : topic.partitions) {
      const TopicPartition name{topic.name, partition.partition_index};
      if (partition.error_code == ErrorCode::none) {
        found[name] = {partition.offset, partition.timestamp};
      } else {
        survey.miss(what, client::refusal(partition.error_code, client::subject(name)));
      }
    }
  }
}

io::Task<Found> list(Survey& survey, const Leaders& leaders, int64_t time, Isolation isolation) {
  Found found;
  std::vector<io::Task<>> questions;
  for (const auto& [leader, names] : leaders)
    questions.push_back(list_at(survey, leader, names, time, isolation, found));
  co_await all_of(std::move(questions));
  co_return found;
}

Outcome<> take(Sighting& sighting, const TopicPartition& name,
               const protocol::FetchResponse::Partition& fetched) {
  if (fetched.error_code != ErrorCode::none)
    return client::failure(client::refusal(fetched.error_code, client::subject(name)));
  std::vector<AbortedRun> aborted;
  if (fetched.aborted_transactions) {
    for (const auto& run : *fetched.aborted_transactions)
      aborted.push_back({run.producer_id, run.first_offset});
  }
  const Result<> read = sighting.read(std::get<ByteView>(fetched.records), std::move(aborted));
  if (!read)
    return client::failure(client::Kind::corrupt, "{}: {}", client::subject(name), read.error().message);
  return {};
}

io::Task<> read_at(Survey& survey, BrokerId leader, const Names& names,
                   std::map<TopicPartition, Sighting>& sightings, int32_t bytes, Isolation isolation) {
  protocol::FetchRequest request{.max_bytes = kMaxFetchBytes,
                                 .isolation_level = std::to_underlying(isolation)};
  for (const TopicPartition& name : names) {
    const auto sighting = sightings.find(name);
    if (sighting == sightings.end()) continue;
    if (request.topics.empty() || request.topics.back().topic != name.topic)
      request.topics.push_back({name.topic});
    request.topics.back().partitions.push_back({.partition = name.partition,
                                                .fetch_offset = sighting->second.read_to,
                                                .partition_max_bytes = bytes});
  }
  if (request.topics.empty()) co_return;
  const auto reply = co_await survey.ask(leader, std::move(request), kFetchVersions);
  const std::string what = fmt::format("Records at broker {}", leader);
  if (!reply) co_return survey.miss(what, reply.error());
  for (const auto& topic : reply->body.responses) {
    for (const auto& partition : topic.partitions) {
      const auto sighting = sightings.find({topic.topic, partition.partition_index});
      if (sighting == sightings.end()) continue;
      if (const Outcome<> taken = take(sighting->second, sighting->first, partition); !taken)
        survey.miss(what, taken.error());
    }
  }
}

}  // namespace

io::Task<Found> records_at(Survey& survey, const Leaders& leaders, int64_t time) {
  return list(survey, leaders, time, Isolation::read_uncommitted);
}

// Each only rises, so asking for the lowest first keeps them in order.
io::Task<std::map<TopicPartition, Extent>> extents_of(Survey& survey, const Leaders& leaders) {
  const Found starts = co_await list(survey, leaders, kBeginning, Isolation::read_uncommitted);
  const Found stables = co_await list(survey, leaders, kEnd, Isolation::read_committed);
  const Found ends = co_await list(survey, leaders, kEnd, Isolation::read_uncommitted);
  std::map<TopicPartition, Extent> extents;
  for (const auto& [name, end] : ends) {
    if (starts.contains(name) && stables.contains(name))
      extents[name] = {starts.at(name).offset, stables.at(name).offset, end.offset};
  }
  co_return extents;
}

io::Task<> read_on(Survey& survey, const Leaders& leaders, std::map<TopicPartition, Sighting>& sightings,
                   int32_t bytes, bool committed_only) {
  const Isolation isolation = committed_only ? Isolation::read_committed : Isolation::read_uncommitted;
  std::vector<io::Task<>> fetches;
  for (const auto& [leader, names] : leaders)
    fetches.push_back(read_at(survey, leader, names, sightings, bytes, isolation));
  co_await all_of(std::move(fetches));
}

}  // namespace millrace::explain
