#include "client/requests.h"

namespace millrace::client {
namespace {

// One pass over the leaders. A cause that would not pass outranks one that may.
struct Round {
  std::map<BrokerId, Led> leaders;
  std::optional<ClientError> cause;

  void note(ClientError error) {
    if (!cause || is_retriable(*cause)) cause = std::move(error);
  }
};

io::Task<Outcome<Round>> plan(Cluster& cluster, const std::set<TopicPartition>& partitions,
                              Attempts& attempts) {
  for (const TopicPartition& partition : partitions) cluster.track(partition.topic);
  Round round;
  bool is_fresh = false;
  for (const TopicPartition& partition : partitions) {
    auto topic = co_await cluster.topic(partition.topic, attempts);
    const auto index = static_cast<size_t>(partition.partition);
    if (topic && index >= (*topic)->partitions.size() && !std::exchange(is_fresh, true)) {
      const Outcome<> fresh = co_await attempts.bound(cluster.refresh(), subject(AnyBroker()));
      if (!fresh) co_return Round{.cause = fresh.error()};
      topic = co_await cluster.topic(partition.topic, attempts);
    }
    if (!topic) co_return failure(topic.error());
    if (index >= (*topic)->partitions.size()) {
      co_return failure(refusal(ErrorCode::unknown_topic_or_partition, subject(partition)));
    }
    const auto [leader, epoch] = (*topic)->partitions[index];
    if (leader.valid()) {
      round.leaders[leader][partition.topic][partition.partition] = epoch;
    } else {
      round.note(refusal(ErrorCode::leader_not_available, subject(partition)));
    }
  }
  co_return round;
}

io::Task<Outcome<Codes>> visit(Cluster& cluster, BrokerId leader, const Led& led,
                               const AskLeader& ask_leader) {
  const auto channel = co_await cluster.channel(leader);
  if (!channel) co_return failure(channel.error());
  co_return co_await ask_leader(**channel, led);
}

// A broker that does not know the partition may be behind the metadata, which the next round asks again.
ErrorCode as_seen_by_leader(ErrorCode code) {
  const bool unknown = code == ErrorCode::unknown_topic_or_partition || code == ErrorCode::unknown_topic_id;
  return unknown ? ErrorCode::not_leader_or_follower : code;
}

}  // namespace

io::Task<Outcome<>> ask_leaders(Cluster& cluster, std::set<TopicPartition> partitions, Attempts& attempts,
                                AskLeader ask_leader) {
  while (!partitions.empty()) {
    Outcome<Round> round = co_await plan(cluster, partitions, attempts);
    if (!round) co_return failure(round.error());
    std::vector<io::Future<Outcome<Codes>>> answers;
    io::Scope visits;
    for (const auto& [leader, led] : round->leaders) {
      io::Promise<Outcome<Codes>> promise;
      answers.push_back(promise.future());
      visits.spawn(attempts.bound(visit(cluster, leader, led, ask_leader), subject(leader)),
                   std::move(promise));
    }
    for (const auto& answer : answers) {
      const Outcome<Codes> codes = co_await answer;
      if (!codes) round->note(codes.error());
      for (const auto& [partition, code] : codes.value_or(Codes())) {
        if (code == ErrorCode::none) {
          partitions.erase(partition);
        } else {
          round->note(refusal(as_seen_by_leader(code), subject(partition)));
        }
      }
    }
    if (partitions.empty()) break;
    if (!round->cause)
      co_return failure(Kind::refused, "{}: its leader left it out", subject(*partitions.begin()));
    cluster.refresh_soon();
    if (const Outcome<> again = co_await attempts.again(*round->cause); !again) co_return again;
  }
  co_return Outcome<>();
}

}  // namespace millrace::client
