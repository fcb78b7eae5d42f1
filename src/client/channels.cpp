#include "client/channels.h"

namespace millrace::client {
namespace {

constexpr io::Millis kHeadStart(250);
// How long the rest may take, once one address has turned the client away.
constexpr io::Millis kGrace(1000);

}  // namespace

struct Channels::Race {
  std::shared_ptr<Channel> winner;
  std::vector<ClientError> failures;
  std::optional<ClientError> rejection;  // The first of them that another try would not mend.
  io::Signal changed;
};

io::Task<Outcome<std::shared_ptr<Channel>>> Channels::to(io::Address address, Lane lane) {
  Entry& entry = entries_[{address.to_string(), lane}];
  if (!entry.is_open() && !entry.dialling) dials_.spawn(dial(std::move(address), entry));
  if (entry.dialling) co_await entry.dialled.wait();
  co_return *entry.last;
}

io::Task<> Channels::dial(io::Address address, Entry& entry) {
  entry.dialling = true;
  if (entry.last && *entry.last) entry.suspects_login = !(**entry.last)->has_answered();
  entry.last = co_await Channel::open(context_, std::move(address), entry.suspects_login);
  entry.dialling = false;
  entry.dialled.notify();
}

io::Task<Outcome<std::shared_ptr<Channel>>> Channels::to_any(std::vector<io::Address> addresses) {
  for (const io::Address& address : addresses) {
    const auto found = entries_.find({address.to_string(), Lane::general});
    if (found != entries_.end() && found->second.is_open()) co_return *found->second.last;
  }
  Race race;
  io::Scope runners;
  for (const io::Address& address : addresses) {
    const size_t failed = race.failures.size();
    runners.spawn(enter(address, race));
    if (!race.winner && race.failures.size() == failed) co_await race.changed.wait(kHeadStart);
    if (race.winner) co_return race.winner;
  }
  while (!race.winner && race.failures.size() < addresses.size()) {
    if (!co_await race.changed.wait(race.rejection ? std::optional(kGrace) : std::nullopt)) break;
  }
  if (race.winner) co_return race.winner;
  if (race.rejection) co_return failure(*race.rejection);
  const ClientError& first = race.failures.front();
  if (addresses.size() == 1) co_return failure(first);
  co_return failure(first.kind(), "none of {} brokers can be reached: {}", addresses.size(), first.what());
}

io::Task<> Channels::enter(io::Address address, Race& race) {
  auto channel = co_await to(std::move(address), Lane::general);
  if (channel) {
    race.winner = std::move(*channel);
  } else {
    if (!race.rejection && !is_retriable(channel.error())) race.rejection = channel.error();
    race.failures.push_back(std::move(channel.error()));
  }
  race.changed.notify();
}

}  // namespace millrace::client
