#include "migrate/session.h"

namespace millrace::migrate {
namespace {

constexpr io::Millis kSetbackShownFor(3000);

struct Crew {
  size_t count;
  std::function<io::Task<Outcome<>>(size_t)> work;
  size_t next = 0;
  size_t working = 0;
  Outcome<> outcome;
  io::Signal idle;
};

io::Task<> work_in(Crew& crew) {
  ++crew.working;
  while (crew.outcome && crew.next < crew.count) {
    const Outcome<> done = co_await crew.work(crew.next++);
    if (!done && crew.outcome) crew.outcome = done;
  }
  --crew.working;
  crew.idle.notify();
}

}  // namespace

std::unexpected<ClientError> Site::blame(const ClientError& error) const {
  return failure({error.kind(), fmt::format("{}: {}", name, error.what()), error.broker_code()});
}

io::Task<Outcome<Offsets>> Site::offsets(std::vector<TopicPartition> partitions, int64_t which,
                                         Isolation isolation) const {
  for (const TopicPartition& partition : partitions) cluster.track(partition.topic);
  Attempts tries = attempts();
  while (true) {
    auto found = co_await client::offsets_at(cluster, partitions, which, isolation, tries);
    if (found) co_return found;
    // The broker that was asked may not know yet of a topic that another has shown.
    const Outcome<> again = found.error().kind() == Kind::not_found ? co_await tries.pause(found.error())
                                                                    : failure(found.error());
    if (!again) co_return blame(again.error());
  }
}

std::vector<TopicPartition> partitions_of(const Pairs& pairs) {
  std::vector<TopicPartition> partitions;
  for (const auto& [name, pair] : pairs) {
    for (int32_t index = 0; index < pair.partitions; ++index) partitions.push_back({name, index});
  }
  return partitions;
}

Pairs with_standing(const Pairs& pairs, Pair::Standing standing) {
  Pairs chosen = pairs;
  std::erase_if(chosen, [&](const auto& entry) { return entry.second.standing != standing; });
  return chosen;
}

void Session::note(const std::string& text) {
  if (told_.insert(text).second) observer.note(text);
}

void Session::problem(const std::string& text) {
  if (told_.insert(text).second) observer.problem(text);
}

void Session::setback(const ClientError& error) {
  setback_ = error.what();
  setback_at_ = now();
  const bool lasts = error.kind() == Kind::refused || error.kind() == Kind::invalid;
  if (lasts && !client::is_retriable(error) && !fatal) fatal = error;
}

std::string Session::recent_setback() const { return now() - setback_at_ < kSetbackShownFor ? setback_ : ""; }

io::Task<Outcome<>> in_parallel(size_t count, size_t width, std::function<io::Task<Outcome<>>(size_t)> work) {
  Crew crew{.count = count, .work = std::move(work)};
  io::Scope workers;
  for (size_t started = 0; started < std::min(count, width); ++started) workers.spawn(work_in(crew));
  while (crew.working > 0) co_await crew.idle.wait();
  co_return crew.outcome;
}

}  // namespace millrace::migrate
