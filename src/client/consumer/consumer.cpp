#include <millrace/consumer.h>

#include "client/consumer/core.h"
#include "client/engine.h"

namespace millrace {

using client::ConsumerCore;
using client::Outcome;
using client::Program;

namespace {

template <typename T>
io::Task<Outcome<T>> if_open(ConsumerCore& core, io::Task<Outcome<T>> call) {
  if (const Outcome<> open = core.require_open(); !open) co_return client::failure(open.error());
  co_return co_await call;
}

}  // namespace

template <typename Form>
struct BasicConsumer<Form>::State {
  State(const client::ClientSettings& settings, Form form)
      : engine(settings, std::move(form), client::or_throw(client::ConsumerOptions::from(settings))) {}

  // Runs a call of the core with copies of `arguments`.
  template <typename T, typename... Parameters, typename... Arguments>
  Returns<T> call(io::Task<Outcome<T>> (ConsumerCore::*method)(Parameters...), Arguments... arguments) {
    return engine.template run<T>(
        [method, ... arguments = std::move(arguments)](ConsumerCore& core, Program&) mutable {
          return if_open(core, (core.*method)(std::move(arguments)...));
        });
  }

  void stir() {
    engine.post([](ConsumerCore& core) { core.stir(); });
  }

  client::Engine<ConsumerCore, Form> engine;
};

template <typename Form>
BasicConsumer<Form>::BasicConsumer(const Settings& settings, Form form)
    : state_(std::make_unique<State>(client::or_throw(client::ClientSettings::parse(settings)),
                                     std::move(form))) {}

template <typename Form>
BasicConsumer<Form>::BasicConsumer(BasicConsumer&&) noexcept = default;

template <typename Form>
BasicConsumer<Form>::~BasicConsumer() {
  if (!state_) return;
  state_->engine.template run_as<void>(Blocking(),
                                       [](ConsumerCore& core, Program&) { return core.abandon(); });
}

template <typename Form>
auto BasicConsumer<Form>::subscribe(const std::vector<std::string>& topics, RebalanceCallbacks callbacks)
    -> Returns<void> {
  return state_->call(&ConsumerCore::subscribe, topics, std::move(callbacks));
}

template <typename Form>
auto BasicConsumer<Form>::assign(const std::vector<TopicPartition>& partitions) -> Returns<void> {
  return state_->call(&ConsumerCore::assign, partitions);
}

template <typename Form>
auto BasicConsumer<Form>::unsubscribe() -> Returns<void> {
  return state_->engine.template run<void>(
      [](ConsumerCore& core, Program& program) { return if_open(core, core.unsubscribe(program)); });
}

template <typename Form>
auto BasicConsumer<Form>::assignment() -> Returns<std::vector<TopicPartition>> {
  return state_->call(&ConsumerCore::assignment);
}

template <typename Form>
auto BasicConsumer<Form>::poll(std::chrono::milliseconds timeout) -> Returns<Records> {
  // A coroutine always goes by the loop: that keeps its calls in order, and lets its neighbours run.
  if constexpr (std::is_same_v<Form, Blocking>) {
    client::Feeds::Taken taken = state_->engine.core().poll_buffer();
    if (taken.has_work_for_loop) state_->stir();
    if (!taken.records || !taken.records->empty()) return client::or_throw(std::move(taken.records));
  }
  return state_->engine.template run<Records>(
      [timeout](ConsumerCore& core, Program& program) { return if_open(core, core.poll(timeout, program)); });
}

template <typename Form>
void BasicConsumer<Form>::wake() {
  state_->engine.core().wake();
  state_->stir();
}

template <typename Form>
auto BasicConsumer<Form>::seek(const Offsets& offsets) -> Returns<void> {
  return state_->call(&ConsumerCore::seek, offsets);
}

template <typename Form>
auto BasicConsumer<Form>::seek_to_time(const std::vector<TopicPartition>& partitions, int64_t time)
    -> Returns<void> {
  return state_->call(&ConsumerCore::seek_to_time, partitions, time);
}

template <typename Form>
auto BasicConsumer<Form>::offsets_at(const std::vector<TopicPartition>& partitions, int64_t time)
    -> Returns<Offsets> {
  return state_->call(&ConsumerCore::offsets_at, partitions, time);
}

template <typename Form>
auto BasicConsumer<Form>::positions() -> Returns<Offsets> {
  return state_->call(&ConsumerCore::positions);
}

template <typename Form>
auto BasicConsumer<Form>::pause(const std::vector<TopicPartition>& partitions) -> Returns<void> {
  return state_->call(&ConsumerCore::set_paused, partitions, true);
}

template <typename Form>
auto BasicConsumer<Form>::resume(const std::vector<TopicPartition>& partitions) -> Returns<void> {
  return state_->call(&ConsumerCore::set_paused, partitions, false);
}

template <typename Form>
auto BasicConsumer<Form>::commit() -> Returns<void> {
  return state_->call(&ConsumerCore::commit, std::optional<Offsets>());
}

template <typename Form>
auto BasicConsumer<Form>::commit(const Offsets& offsets) -> Returns<void> {
  return state_->call(&ConsumerCore::commit, std::optional(offsets));
}

template <typename Form>
auto BasicConsumer<Form>::committed(const std::vector<TopicPartition>& partitions) -> Returns<Offsets> {
  return state_->call(&ConsumerCore::committed, partitions);
}

template <typename Form>
auto BasicConsumer<Form>::membership() -> Returns<GroupMembership> {
  return state_->call(&ConsumerCore::membership);
}

template <typename Form>
auto BasicConsumer<Form>::close() -> Returns<void> {
  return state_->engine.template run<void>(
      [](ConsumerCore& core, Program& program) { return core.close(program); });
}

template class BasicConsumer<Blocking>;
template class BasicConsumer<Awaiting>;

}  // namespace millrace
