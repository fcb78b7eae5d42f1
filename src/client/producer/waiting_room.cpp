#include "client/producer/waiting_room.h"

namespace millrace::client::producer {

OwnedRecord::OwnedRecord(const Record& record, int64_t now_ms)
    : bytes_(SharedBytes::allocate(record.topic.size() + records::content_size(record))), record_(record) {
  char* next = reinterpret_cast<char*>(bytes_.data());
  const auto own = [&next](std::string_view& text) {
    const char* start = next;
    next = std::ranges::copy(text, next).out;
    text = {start, text.size()};
  };
  own(record_.topic);
  if (record_.key) own(*record_.key);
  if (record_.value) own(*record_.value);
  for (Header& header : record_.headers) {
    own(header.key);
    if (header.value) own(*header.value);
  }
  record_.timestamp = record.timestamp.value_or(now_ms);
}

io::Future<Outcome<>> WaitingRoom::enter(WaitingSend send) {
  const auto [entry, is_new] = lines_.try_emplace(std::string(send.record.get().topic));
  Line& line = entry->second;
  line.push_back({std::move(send), cluster_.context().clock.now() + config_.max_block});
  io::Future<Outcome<>> admitted = line.back().promise.future();
  if (is_new) serving_.spawn(serve(entry->first, line));
  return admitted;
}

io::Task<> WaitingRoom::serve(std::string topic, Line& line) {
  while (!line.empty()) {
    Outcome<> outcome = co_await admit(line.front(), line);
    dismiss(line.front(), std::move(outcome));
    line.pop_front();
  }
  lines_.erase(topic);
}

io::Task<Outcome<>> WaitingRoom::admit(Place& place, Line& line) {
  using Lack = Accumulator::Lack;
  WaitingSend& send = place.send;
  while (true) {
    const Outcome<Lack> lack =
        accumulator_.append(send.ticket, send.record.get(), send.on_delivery, send.urgent);
    if (!lack) co_return failure(lack.error());
    if (*lack == Lack::nothing) co_return Outcome<>();
    if (*lack != Lack::room) {
      const Outcome<> found =
          co_await (*lack == Lack::topic ? find_topic(line) : find_partition(send.record.get()));
      if (!found) co_return found;
      accumulator_.learn(cluster_);
      continue;
    }
    accumulator_.hurry();
    const io::Duration left = place.deadline - cluster_.context().clock.now();
    if (left <= io::Duration(0)) {
      const auto& trouble = cluster_.trouble();
      co_return failure(trouble ? trouble->kind() : Kind::timed_out,
                        "the buffer of {} bytes had no room for {} ms: {}", config_.buffer_memory,
                        config_.max_block.count(),
                        trouble ? trouble->what() : "brokers take records more slowly than they are sent");
    }
    co_await results_.progress().wait(left);
  }
}

// All in the line wait for the same answer, so all share a failure.
io::Task<Outcome<>> WaitingRoom::find_topic(Line& line) {
  const std::string name(line.front().send.record.get().topic);
  Attempts attempts(cluster_.context(), config_.max_block);
  const auto topic = co_await cluster_.topic(name, attempts);
  if (topic) co_return Outcome<>();
  // After a timeout the lookup goes on, for the sake of a later send.
  const Kind kind = topic.error().kind();
  if (kind == Kind::not_found || kind == Kind::refused) cluster_.untrack(name);
  for (; line.size() > 1; line.pop_back()) dismiss(line.back(), failure(topic.error()));
  co_return failure(topic.error());
}

// The topic may have grown since it was last described.
io::Task<Outcome<>> WaitingRoom::find_partition(const Record& record) {
  const TopicPartition wanted{std::string(record.topic), *record.partition};
  Attempts attempts(cluster_.context(), config_.max_block);
  while (true) {
    Outcome<> step = co_await attempts.bound(cluster_.refresh(), subject(AnyBroker()));
    if (step) break;
    step = co_await attempts.again(step.error());
    if (!step) co_return step;
  }
  const auto topic = cluster_.find(wanted.topic);
  if (topic && static_cast<size_t>(wanted.partition) < topic->partitions.size()) co_return Outcome<>();
  co_return failure(refusal(ErrorCode::unknown_topic_or_partition, subject(wanted)));
}

void WaitingRoom::dismiss(Place& place, Outcome<> outcome) {
  if (!outcome) session_.note_failure(outcome.error());
  accumulator_.withdraw(place.send.ticket);
  place.promise.set(std::move(outcome));
  results_.progress().notify();
}

}  // namespace millrace::client::producer
