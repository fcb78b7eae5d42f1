#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/log_positions.h"
#include "controller/member/follower.h"
#include "controller/member/timing.h"
#include "io/runtime.h"

namespace millrace::controller {

// The writer of the metadata log, while this broker holds the role. It runs decisions one at a time,
// appends them in batches, and answers only once they are committed. On the control loop.
class Sequencer {
 public:
  // Past this many waiting decisions, more are refused with Errc::timed_out.
  static constexpr size_t kMaxWaiting = 10'000;

  enum class Priority { normal, urgent };

  Sequencer(io::Runtime& runtime, const config::BrokerConfig& config, metadata::Store& store,
            Follower& follower)
      : runtime_(runtime), config_(config), timing_(Timing::of(config)), store_(store), follower_(follower) {}

  // Claims the role if `seen` is still the newest epoch, and catches up.
  io::Task<Result<>> take_over(metadata::ControllerEpoch seen);
  // Refuses what waits, and all that comes until the next take_over().
  void resign(Error why);
  // Until nothing waits and nothing is being written.
  io::Task<> settle();

  bool claiming() const { return claiming_; }
  bool active() const;
  metadata::ControllerEpoch epoch() const { return epoch_; }

  // What `decision(draft)` returned, once that draft is committed. After an error it may have been, or may
  // yet be, committed. In a cluster the answer comes in bounded time. The decision must own what it reads.
  template <typename Decision, typename T = std::invoke_result_t<Decision&, Draft&>>
  io::Task<Result<T>> decide(Decision decision, Priority priority = Priority::normal) {
    const auto answer = std::make_shared<std::optional<T>>();
    const Result<> committed = co_await submit(
        [answer, decision = std::move(decision)](Draft& draft) mutable { answer->emplace(decision(draft)); },
        priority);
    if (!committed) co_return fail(committed.error());
    co_return Result<T>(std::in_place, std::move(**answer));
  }

  LogPositions& positions() { return positions_; }
  void reconcile_soon();

 private:
  using Step = std::move_only_function<void(Draft&)>;

  struct Waiting {
    Step step;
    io::Promise<Result<>> committed;
  };

  io::Task<Result<>> submit(Step step, Priority priority);
  void wake();
  io::Task<> hold_office(metadata::ControllerEpoch term);
  io::Task<> drain();
  io::Task<> write_batch();
  io::Task<Result<>> commit(const Draft& draft);
  io::Task<> snapshot_if_due();
  void refuse_waiting(const Error& why);
  bool shared() const { return config_.zookeeper_connect.has_value(); }

  io::Runtime& runtime_;
  const config::BrokerConfig& config_;
  const Timing timing_;
  metadata::Store& store_;
  Follower& follower_;

  metadata::ControllerEpoch epoch_;  // Not valid out of office.
  bool claiming_ = false;
  Error refusal_{Errc::not_controller, "No controller can be reached at the moment: try again."};
  std::deque<Waiting> waiting_;
  bool busy_ = false;
  bool reconcile_due_ = false;
  LogPositions positions_;
  Signal idle_;
  io::Scope scope_;
};

}  // namespace millrace::controller
