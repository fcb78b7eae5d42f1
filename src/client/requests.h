#pragma once

#include <functional>
#include <map>
#include <set>

#include "client/cluster.h"

// Requests that are tried until they get a lasting answer or their time is up.
namespace millrace::client {

// One try, with no deadline but request.timeout.ms.
template <typename Request>
io::Task<Outcome<typename Request::Response>> ask_once(Cluster& cluster, Target target,
                                                       const Request& request, Versions versions = {},
                                                       Lane lane = Lane::general, io::Duration held = {}) {
  const auto channel = co_await cluster.channel(target, lane);
  if (!channel) co_return failure(channel.error());
  auto reply = co_await (*channel)->call(request, versions, held);
  if (!reply) co_return failure(reply.error());
  co_return std::move(reply->body);
}

// `code_of(response)` picks the error code that decides on another try. A response with any code that is not
// retriable is returned as it is. Not for responses that carry records.
template <typename Request, typename CodeOf>
io::Task<Outcome<typename Request::Response>> ask(Cluster& cluster, Target target, Request request,
                                                  Attempts& attempts, CodeOf code_of,
                                                  Versions versions = {}) {
  const bool is_for_any = std::holds_alternative<AnyBroker>(target);
  const std::string awaited =
      is_for_any ? cluster.context().settings.text("bootstrap.servers") : subject(target);
  while (true) {
    auto response = co_await attempts.bound(ask_once(cluster, target, request, versions), awaited);
    if (response && !is_retriable(code_of(*response))) co_return response;
    const ClientError cause = response ? refusal(code_of(*response), subject(target)) : response.error();
    cluster.doubt(target);
    if (const Outcome<> again = co_await attempts.again(cause); !again) co_return failure(again.error());
  }
}

// The partitions that one broker leads, by topic, each with the leader epoch that the client knows.
using Led = std::map<std::string, std::map<int32_t, LeaderEpoch>>;
using Codes = std::map<TopicPartition, ErrorCode>;
// Sends one request about them, keeps the results, and gives each partition's code.
using AskLeader = std::function<io::Task<Outcome<Codes>>(Channel&, const Led&)>;

// Asks the leaders of `partitions`, all at once, until each partition's code is none. Fails at the first code
// that would not pass.
io::Task<Outcome<>> ask_leaders(Cluster& cluster, std::set<TopicPartition> partitions, Attempts& attempts,
                                AskLeader ask_leader);

}  // namespace millrace::client
