#include "client/rejection.h"
#include "explain/gather.h"
#include "explain/gather/survey.h"
#include "protocol/describe_configs.h"

namespace millrace::explain {
namespace {

using client::Channel;
using client::Context;
using client::failure;

Probe::Result result_of(Errc code) {
  switch (code) {
    case Errc::not_found:
      return Probe::Result::unresolved;
    case Errc::connection_refused:
      return Probe::Result::refused;
    case Errc::timed_out:
      return Probe::Result::silent;
    default:
      return Probe::Result::no_route;
  }
}

std::unexpected<ClientError> turned_away(const Context& context, const Error& error, Probe& probe) {
  using enum client::Fault;
  if (const std::optional<client::Fault> fault = client::fault_of(error)) {
    probe.result = Probe::Result::mismatched;
    if (fault == handshake) probe.result = Probe::Result::distrusted;
    if (fault == mechanism || fault == credentials) probe.result = Probe::Result::denied;
    probe.remedy = client::remedy(*fault, context.settings.protection().protocol());
  }
  return failure(client::Kind::unreachable, "{}", error.message);
}

// No request says which broker answers. But each shows only its own settings, so it is asked for everyone's.
io::Task<> identify(Channel& channel, Probe& probe) {
  constexpr int8_t kBrokerResource = 4;
  protocol::DescribeConfigsRequest request;
  for (const auto& [id, address] : probe.advertised)
    request.resources.push_back({kBrokerResource, std::to_string(id), std::vector<std::string>{"listeners"}});
  const auto reply = co_await channel.call(request);
  if (!reply) co_return;
  for (const auto& result : reply->body.results) {
    if (result.error_code != ErrorCode::none) continue;
    for (const auto& [id, address] : probe.advertised) {
      if (result.resource_name == std::to_string(id)) probe.broker = id;
    }
    if (!result.configs.empty()) probe.listeners = result.configs[0].value.value_or("");
  }
}

// Before each step, `probe.result` says what a failure of that step would mean.
io::Task<Outcome<>> try_address(const Context& context, Probe& probe) {
  const io::Duration timeout = context.settings.millis("socket.connection.setup.timeout.ms");
  probe.result = Probe::Result::silent;
  // A channel's error would not say which way it failed.
  if (const auto stream = co_await context.plain.connect(probe.address, timeout); !stream) {
    probe.result = result_of(stream.error().code);
    co_return failure(client::Kind::unreachable, "{}", stream.error().message);
  }
  probe.result = Probe::Result::not_a_broker;
  const auto channel = co_await Channel::greet(context, probe.address, /*suspects_login=*/false);
  if (!channel) co_return turned_away(context, channel.error(), probe);
  protocol::MetadataRequest request{.allow_auto_topic_creation = false};
  request.topics.emplace();
  const auto reply = co_await (*channel)->call(request, {.min = 4});
  if (!reply) {
    const auto again = co_await Channel::greet(context, probe.address, /*suspects_login=*/true);
    co_return again ? failure(reply.error()) : turned_away(context, again.error(), probe);
  }

  probe.result = Probe::Result::answered;
  probe.cluster_id = reply->body.cluster_id.value_or("");
  for (const auto& broker : reply->body.brokers)
    probe.advertised[broker.node_id] = {broker.host, static_cast<uint16_t>(broker.port)};
  co_await identify(**channel, probe);
  co_return Outcome<>();
}

io::Task<> examine(const Context& context, Probe& probe) {
  client::Attempts attempts(context);
  const Outcome<> outcome = co_await attempts.bound(try_address(context, probe), probe.address.to_string());
  if (!outcome) probe.detail = outcome.error().what();
}

}  // namespace

io::Task<ConnectionFacts> gather_connection(const Context& context) {
  ConnectionFacts facts;
  for (const io::Address& address : context.settings.bootstrap_servers())
    facts.bootstrap.push_back({address});
  std::vector<io::Task<>> first;
  first.reserve(facts.bootstrap.size());
  for (Probe& probe : facts.bootstrap) first.push_back(examine(context, probe));
  co_await all_of(std::move(first));

  const auto guide = std::ranges::find(facts.bootstrap, Probe::Result::answered, &Probe::result);
  if (guide == facts.bootstrap.end()) co_return facts;
  std::vector<io::Task<>> second;
  for (const auto& [id, address] : guide->advertised) {
    const auto tried = std::ranges::find(facts.bootstrap, address, &Probe::address);
    Probe& probe = facts.advertised[id] = tried != facts.bootstrap.end() ? *tried : Probe{address};
    if (tried == facts.bootstrap.end()) second.push_back(examine(context, probe));
  }
  co_await all_of(std::move(second));
  co_return facts;
}

}  // namespace millrace::explain
