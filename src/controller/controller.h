#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/broker_config.h"
#include "controller/requests.h"
#include "io/future.h"
#include "io/runtime.h"
#include "io/task.h"
#include "metadata/image.h"
#include "metadata/store.h"

namespace millrace::controller {

class Draft;

// Decides changes one at a time on runtime.control, appends them in batches, publishes each committed
// image, and only then replies. Make it on any thread and call it from any loop. Destroy it, before its
// store, once no loop runs or holds a call to it.
class Controller {
 public:
  // Called on runtime.control, one image at a time. Its future, made on that loop, completes once the
  // broker serves the image.
  using Publish = std::move_only_function<io::Future<io::Done>(metadata::ImagePtr)>;

  // Past this many waiting requests, more are refused with Errc::timed_out.
  static constexpr size_t kMaxWaitingRequests = 10'000;

  Controller(io::Runtime& runtime, config::BrokerConfig config, metadata::Store& store, Publish publish);
  ~Controller();

  // Once. Claims the role, replays the log, checks `cluster.id`, registers this broker, raises the leader
  // epoch of its partitions and publishes the first image. Requests made meanwhile wait; those made
  // before, or after a failure, get Errc::not_controller.
  io::Future<Result<>> start(Registration self);
  // Finishes the batch in hand. Waiting and later requests get Errc::not_controller.
  io::Future<io::Done> stop();

  io::Future<Outcomes<CreatedTopic>> create_topics(std::vector<NewTopic> topics, Mode mode = Mode::commit);
  // With default settings; a topic that exists already is a success.
  io::Future<Outcomes<>> ensure_topics(std::vector<std::string> names);
  io::Future<Result<>> ensure_offsets_topic();
  io::Future<Outcomes<TopicName>> delete_topics(std::vector<TopicName> topics);
  io::Future<Outcomes<>> grow_topics(std::vector<TopicGrowth> topics, Mode mode = Mode::commit);
  io::Future<Outcomes<>> alter_configs(std::vector<ConfigChange> changes, Mode mode = Mode::commit);

  io::Future<Result<ProducerIdBlock>> allocate_producer_ids(BrokerId broker, metadata::BrokerEpoch epoch);
  // One id from this broker's own block. The first block comes with start(), and costs no sync of its own.
  io::Future<Result<ProducerId>> next_producer_id();

 private:
  class Request;
  template <typename Reply, typename Decide>
  class TypedRequest;
  using Batch = std::vector<std::unique_ptr<Request>>;

  enum class State { unstarted, active, stopped };

  template <typename Reply, typename Decide>
  io::Future<Reply> submit(size_t items, Decide decide);
  void enqueue(std::unique_ptr<Request> request);

  io::Task<> run_start(Registration self, io::Promise<Result<>> started);
  io::Task<Result<>> take_over();
  io::Task<Result<>> catch_up();
  io::Task<Result<>> register_self(Registration self);
  io::Task<> drain();
  io::Task<Result<>> commit(Draft& draft);
  io::Task<> snapshot_if_due();
  void resign(Error why);
  Result<> refill_producer_ids(Draft& draft);

  io::Runtime& runtime_;
  const config::BrokerConfig config_;
  metadata::Store& store_;
  Publish publish_;

  // The rest belongs to runtime.control.
  State state_ = State::unstarted;
  Error refusal_{Errc::not_controller, "The controller has not started yet."};
  bool busy_ = false;
  std::deque<std::unique_ptr<Request>> waiting_;
  std::vector<io::Promise<io::Done>> stopping_;

  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  metadata::LogIndex last_index_;
  metadata::Claim claim_;
  size_t snapshot_bytes_ = 0;
  size_t bytes_since_snapshot_ = 0;

  BrokerId self_;
  metadata::BrokerEpoch self_epoch_;
  ProducerIdBlock own_producer_ids_;

  io::Scope scope_;
};

}  // namespace millrace::controller
