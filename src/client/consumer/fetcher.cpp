#include "client/consumer/fetcher.h"

#include <algorithm>
#include <tuple>

namespace millrace::client {
namespace {

// One for the program to read while the next is on its way.
constexpr size_t kFetchesAhead = 2;
// How long a held fetch may keep a partition waiting that it does not cover.
constexpr io::Millis kPatience(100);
constexpr int16_t kFirstVersionWithIds = 13;

protocol::FetchRequest blank_request(const Desk& desk) {
  const auto number = [&](std::string_view name) {
    return static_cast<int32_t>(desk.context.settings.number(name));
  };
  return {.max_wait_ms = number("fetch.max.wait.ms"),
          .min_bytes = number("fetch.min.bytes"),
          .max_bytes = number("fetch.max.bytes"),
          .isolation_level = std::to_underlying(desk.options.reading.isolation)};
}

// Whether fresh metadata is the remedy.
bool has_moved(ErrorCode code) {
  return is_retriable(code) || code == ErrorCode::unknown_topic_or_partition ||
         code == ErrorCode::unknown_topic_id;
}

}  // namespace

Fetcher::Fetcher(Desk& desk)
    : desk_(desk),
      blank_request_(blank_request(desk)),
      partition_max_bytes_(static_cast<int32_t>(desk.context.settings.number("max.partition.fetch.bytes"))) {
  tasks_.spawn(run());
}

void Fetcher::start() {
  if (!std::exchange(active_, true)) desk_.changed.notify();
}

io::Task<> Fetcher::run() {
  while (true) {
    co_await desk_.changed.wait();
    if (!active_) continue;
    for (auto& [broker, wants] : plan()) tasks_.spawn(fetch(broker, std::move(wants)));
  }
}

// A leader is asked about all its partitions or none. Were a full one left out, the rest might be idle, and
// the broker would hold the request while the program ran dry.
std::map<BrokerId, std::vector<Fetcher::Want>> Fetcher::plan() {
  const Feeds::Locked feeds = desk_.feeds.lock();
  std::map<BrokerId, std::vector<std::shared_ptr<Feed>>> ready;
  size_t buffered = 0;
  for (const auto& [name, feed] : feeds) {
    if (!feed->is_paused()) buffered += feed->backlog().bytes();
    if (!feed->can_fetch()) continue;
    if (Leader& leader = leaders_[feed->leader()]; !leader.is_busy) {
      ready[feed->leader()].push_back(feed);
    } else if (feed->is_new_to_fetch()) {
      lose_patience(leader);
    }
  }
  const size_t held_back = std::erase_if(ready, [&](const auto& entry) {
    return buffered >= static_cast<size_t>(blank_request_.max_bytes) ||
           std::ranges::any_of(entry.second,
                               [](const auto& feed) { return feed->backlog().fetches() >= kFetchesAhead; });
  });
  feeds.await_room(held_back > 0);
  // A paused partition holds on to whole frames, so it keeps them only until its leader sends more.
  for (const auto& [name, feed] : feeds) {
    if (feed->is_paused() && feed->backlog().fetches() > 0 && ready.contains(feed->leader())) feed->discard();
  }

  std::map<BrokerId, std::vector<Want>> plans;
  for (auto& [broker, led] : ready) {
    std::ranges::sort(led, {}, [](const std::shared_ptr<Feed>& feed) {
      return std::tuple<uint64_t, const TopicPartition&>(feed->last_served(), feed->name());
    });
    for (const std::shared_ptr<Feed>& feed : led) {
      plans[broker].push_back(
          {{feed, feed->version()}, feed->topic_id(), feed->leader_epoch(), feed->start_fetch()});
    }
  }
  return plans;
}

// Only closing the connection ends a fetch early.
void Fetcher::lose_patience(Leader& leader) {
  if (leader.patience.pending()) return;
  leader.patience.start(kPatience, [&leader] {
    if (const auto channel = std::exchange(leader.waiting_on, nullptr)) {
      channel->connection().close({Errc::connection_closed, "other partitions are wanted"});
    } else {
      lose_patience(leader);  // The fetch is still waiting for its connection.
    }
  });
}

io::Task<> Fetcher::fetch(BrokerId broker, std::vector<Want> wants) {
  Leader& leader = leaders_[broker];
  leader.is_busy = true;
  const Outcome<> outcome = co_await exchange(broker, wants);
  leader.patience.cancel();
  leader.failures = outcome ? 0 : leader.failures + 1;
  if (!outcome) {
    if (!is_retriable(outcome.error())) desk_.report(outcome.error());
    desk_.cluster.doubt(broker);
    co_await io::sleep(backoff(desk_.context, leader.failures));
  }
  leader.patience.cancel();
  leader.is_busy = false;
  desk_.changed.notify();
}

io::Task<Outcome<>> Fetcher::exchange(BrokerId broker, const std::vector<Want>& wants) {
  const auto channel = co_await desk_.cluster.channel(broker, Lane::data);
  if (!channel) co_return failure(channel.error());
  protocol::FetchRequest request = blank_request_;
  Versions versions;
  for (const Want& want : wants) {
    const TopicPartition& name = want.ticket.feed->name();
    if (!want.topic_id.valid()) versions.max = kFirstVersionWithIds - 1;
    if (request.topics.empty() || request.topics.back().topic != name.topic) {
      request.topics.push_back({.topic = name.topic, .topic_id = want.topic_id});
    }
    request.topics.back().partitions.push_back({.partition = name.partition,
                                                .current_leader_epoch = want.epoch.value,
                                                .fetch_offset = want.offset,
                                                .partition_max_bytes = partition_max_bytes_});
  }
  Leader& leader = leaders_[broker];
  leader.waiting_on = *channel;
  const auto reply = co_await (*channel)->call(request, versions, io::Millis(request.max_wait_ms));
  const bool was_given_up = std::exchange(leader.waiting_on, nullptr) == nullptr;
  if (!reply) co_return was_given_up ? Outcome<>() : failure(reply.error());
  if (reply->body.error_code != ErrorCode::none) {
    co_return failure(refusal(reply->body.error_code, subject(broker)));
  }
  receive(wants, *reply);
  co_return Outcome<>();
}

void Fetcher::receive(const std::vector<Want>& wants, const Reply<protocol::FetchResponse>& reply) {
  // A topic comes back by its id or by its name, never both.
  const bool by_id = !reply.body.responses.empty() && reply.body.responses.front().topic_id.valid();
  std::map<std::tuple<TopicId, std::string_view, int32_t>, const Want*> asked;
  for (const Want& want : wants) {
    const TopicPartition& name = want.ticket.feed->name();
    asked[{by_id ? want.topic_id : TopicId(), by_id ? std::string_view() : name.topic, name.partition}] =
        &want;
  }
  const Feeds::Locked feeds = desk_.feeds.lock();
  for (const auto& topic : reply.body.responses) {
    for (const auto& answer : topic.partitions) {
      const auto want = asked.extract({topic.topic_id, topic.topic, answer.partition_index});
      if (Feed* feed = want ? want.mapped()->ticket.redeem(feeds) : nullptr)
        receive(*feed, answer, reply.frame);
    }
  }
}

void Fetcher::receive(Feed& feed, const protocol::FetchResponse::Partition& answer,
                      const SharedBytes& frame) {
  const ErrorCode code = answer.error_code;
  if (code == ErrorCode::none) {
    Fetched fetched{.frame = frame, .batches = std::get<ByteView>(answer.records)};
    if (answer.aborted_transactions) {
      for (const auto& [producer, first_offset] : *answer.aborted_transactions) {
        fetched.aborted.push_back({first_offset, ProducerId(producer)});
      }
    }
    feed.receive(std::move(fetched), ++turn_);
  } else if (code == ErrorCode::offset_out_of_range) {
    feed.found_out_of_range();
  } else if (has_moved(code)) {
    feed.doubt();
    desk_.cluster.refresh_soon();
  } else {
    const ClientError error = refusal(code, subject(feed.name()));
    const bool is_damage = code == ErrorCode::corrupt_message;
    feed.fail({is_damage ? Kind::corrupt : error.kind(), error.what(), error.broker_code()});
  }
}

}  // namespace millrace::client
