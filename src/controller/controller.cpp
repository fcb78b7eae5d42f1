#include "controller/controller.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "controller/brokers.h"
#include "controller/configs.h"
#include "controller/draft.h"
#include "controller/topics.h"
#include "metadata/image_builder.h"

namespace millrace::controller {
namespace {

// A batch takes no further request once it is this large.
constexpr size_t kBatchBytes = size_t{128} * 1024;
// A snapshot is due when the entries after the last one outweigh both it and this, so the bytes written
// stay in proportion to the changes made.
constexpr size_t kSnapshotAfterBytes = size_t{256} * 1024;

template <typename T>
void refuse(io::Promise<Result<T>>& promise, size_t /*items*/, const Error& error) {
  promise.set(fail(error));
}

template <typename T>
void refuse(io::Promise<Outcomes<T>>& promise, size_t items, const Error& error) {
  promise.set(Outcomes<T>(items, fail(error)));
}

// To validate is to decide on a copy that is thrown away.
template <typename Decide>
auto in_mode(Mode mode, Decide decide) {
  return [mode, decide = std::move(decide)](Draft& draft) {
    if (mode == Mode::commit) return decide(draft);
    Draft scratch(draft.image());
    return decide(scratch);
  };
}

}  // namespace

class Controller::Request {
 public:
  virtual ~Request() = default;

  virtual void decide(Draft& draft) = 0;
  // Sends what decide() found or, if that was not committed, the error.
  virtual void reply(const Result<>& committed) = 0;
};

template <typename Reply, typename Decide>
class Controller::TypedRequest final : public Request {
 public:
  TypedRequest(size_t items, Decide decide, io::Promise<Reply> promise)
      : items_(items), decide_(std::move(decide)), promise_(std::move(promise)) {}

  void decide(Draft& draft) override { reply_.emplace(decide_(draft)); }

  void reply(const Result<>& committed) override {
    if (committed) {
      promise_.set(std::move(*reply_));
    } else {
      refuse(promise_, items_, committed.error());
    }
  }

 private:
  size_t items_;
  Decide decide_;
  io::Promise<Reply> promise_;
  std::optional<Reply> reply_;
};

Controller::Controller(io::Runtime& runtime, config::BrokerConfig config, metadata::Store& store,
                       Publish publish)
    : runtime_(runtime), config_(std::move(config)), store_(store), publish_(std::move(publish)) {}

Controller::~Controller() = default;

template <typename Reply, typename Decide>
io::Future<Reply> Controller::submit(size_t items, Decide decide) {
  return io::ask<Reply>(
      runtime_.control, [this, items, decide = std::move(decide)](io::Promise<Reply> promise) mutable {
        enqueue(std::make_unique<TypedRequest<Reply, Decide>>(items, std::move(decide), std::move(promise)));
      });
}

io::Future<Outcomes<CreatedTopic>> Controller::create_topics(std::vector<NewTopic> topics, Mode mode) {
  const size_t items = topics.size();
  return submit<Outcomes<CreatedTopic>>(
      items, in_mode(mode, [this, topics = std::move(topics)](Draft& draft) {
        return controller::create_topics(draft, config_, runtime_.random, topics);
      }));
}

io::Future<Outcomes<>> Controller::ensure_topics(std::vector<std::string> names) {
  const size_t items = names.size();
  return submit<Outcomes<>>(items, [this, names = std::move(names)](Draft& draft) {
    return controller::ensure_topics(draft, config_, runtime_.random, names);
  });
}

io::Future<Result<>> Controller::ensure_offsets_topic() {
  return submit<Result<>>(1, [this](Draft& draft) {
    return controller::ensure_topics(draft, config_, runtime_.random, {std::string(metadata::kOffsetsTopic)})
        .front();
  });
}

io::Future<Outcomes<TopicName>> Controller::delete_topics(std::vector<TopicName> topics) {
  const size_t items = topics.size();
  return submit<Outcomes<TopicName>>(items, [this, topics = std::move(topics)](Draft& draft) {
    return controller::delete_topics(draft, config_, topics);
  });
}

io::Future<Outcomes<>> Controller::grow_topics(std::vector<TopicGrowth> topics, Mode mode) {
  const size_t items = topics.size();
  return submit<Outcomes<>>(items, in_mode(mode, [topics = std::move(topics)](Draft& draft) {
                              return controller::grow_topics(draft, topics);
                            }));
}

io::Future<Outcomes<>> Controller::alter_configs(std::vector<ConfigChange> changes, Mode mode) {
  const size_t items = changes.size();
  return submit<Outcomes<>>(items, in_mode(mode, [changes = std::move(changes)](Draft& draft) {
                              return controller::alter_configs(draft, changes);
                            }));
}

io::Future<Result<ProducerIdBlock>> Controller::allocate_producer_ids(BrokerId broker,
                                                                      metadata::BrokerEpoch epoch) {
  return submit<Result<ProducerIdBlock>>(
      1, [=](Draft& draft) { return controller::allocate_producer_ids(draft, broker, epoch); });
}

io::Future<Result<ProducerId>> Controller::next_producer_id() {
  return submit<Result<ProducerId>>(1, [this](Draft& draft) -> Result<ProducerId> {
    if (own_producer_ids_.size == 0) MILLRACE_TRY(refill_producer_ids(draft));
    --own_producer_ids_.size;
    return std::exchange(own_producer_ids_.first, own_producer_ids_.first + 1);
  });
}

Result<> Controller::refill_producer_ids(Draft& draft) {
  MILLRACE_TRY_VALUE(block, controller::allocate_producer_ids(draft, self_, self_epoch_));
  own_producer_ids_ = block;
  return {};
}

io::Future<Result<>> Controller::start(Registration self) {
  return io::ask<Result<>>(
      runtime_.control, [this, self = std::move(self)](io::Promise<Result<>> started) mutable {
        if (state_ != State::unstarted) {
          started.set(fail(Errc::not_controller, "The controller was started or stopped before."));
          return;
        }
        state_ = State::active;
        busy_ = true;
        scope_.spawn(run_start(std::move(self), std::move(started)));
      });
}

io::Future<io::Done> Controller::stop() {
  return io::ask<io::Done>(runtime_.control, [this](io::Promise<io::Done> stopped) {
    resign({Errc::not_controller, "The broker is stopping."});
    if (busy_) {
      stopping_.push_back(std::move(stopped));
    } else {
      stopped.set({});
    }
  });
}

void Controller::resign(Error why) {
  state_ = State::stopped;
  refusal_ = std::move(why);
  for (const auto& request : std::exchange(waiting_, {})) request->reply(fail(refusal_));
}

void Controller::enqueue(std::unique_ptr<Request> request) {
  if (state_ != State::active) {
    request->reply(fail(refusal_));
  } else if (waiting_.size() >= kMaxWaitingRequests) {
    request->reply(
        fail(Errc::timed_out, "The controller has {} requests waiting: try again.", waiting_.size()));
  } else {
    waiting_.push_back(std::move(request));
    if (!std::exchange(busy_, true)) scope_.spawn(drain());
  }
}

io::Task<> Controller::run_start(Registration self, io::Promise<Result<>> started) {
  self_ = self.id;
  Result<> result = co_await take_over();
  if (result) result = co_await register_self(std::move(self));
  if (!result) resign({Errc::not_controller, "The controller could not start."});
  started.set(std::move(result));
  co_await drain();
}

io::Task<Result<>> Controller::take_over() {
  if (auto read = co_await catch_up(); !read) co_return read;
  const auto epoch = co_await store_.claim(self_, claim_.epoch);
  if (!epoch) co_return fail(epoch.error());
  // The previous controller could write until the claim.
  if (auto read = co_await catch_up(); !read) co_return read;
  claim_ = {*epoch, self_};
  co_return Result<>();
}

io::Task<Result<>> Controller::catch_up() {
  const auto tail = co_await store_.tail(last_index_);
  if (!tail) co_return fail(tail.error());
  auto image = metadata::replay(*image_, *tail);
  if (!image) co_return fail(image.error());
  image_ = std::make_shared<const metadata::Image>(std::move(*image));
  claim_ = tail->claim;
  if (tail->snapshot) {
    last_index_ = tail->snapshot->index;
    snapshot_bytes_ = tail->snapshot->records.size();
    bytes_since_snapshot_ = 0;
  }
  for (const metadata::Entry& entry : tail->entries) {
    last_index_ = entry.index;
    bytes_since_snapshot_ += entry.records.size();
  }
  co_return Result<>();
}

io::Task<Result<>> Controller::register_self(Registration self) {
  Draft draft(*image_);
  if (auto known = identify_cluster(draft, config_, runtime_.random); !known) co_return known;
  self_epoch_ = register_broker(draft, std::move(self), runtime_.random.uuid(), last_index_ + 1);
  if (auto refilled = refill_producer_ids(draft); !refilled) co_return refilled;
  co_return co_await commit(draft);
}

io::Task<> Controller::drain() {
  co_await snapshot_if_due();
  while (!waiting_.empty()) {
    Draft draft(*image_);
    Batch batch;
    while (!waiting_.empty() && draft.encoded_records().size() < kBatchBytes) {
      batch.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
      batch.back()->decide(draft);
    }
    const Result<> committed = co_await commit(draft);
    if (!committed) log::error("cannot store a change to the metadata: {}", committed.error().message);
    for (const auto& request : batch) request->reply(committed);
    co_await snapshot_if_due();
  }
  busy_ = false;
  for (auto& stopped : std::exchange(stopping_, {})) stopped.set({});
}

io::Task<Result<>> Controller::commit(Draft& draft) {
  if (draft.encoded_records().empty()) co_return Result<>();
  const Result<> appended = co_await store_.append({last_index_ + 1, claim_.epoch, draft.encoded_records()});
  if (!appended) {
    // A block that this draft allocated was never ours.
    if (draft.image().next_producer_id() != image_->next_producer_id()) own_producer_ids_ = {};
    // After anything but a full disk, the log may hold what our image does not.
    if (appended.error().code != Errc::no_space) resign(appended.error());
    co_return appended;
  }
  last_index_ = last_index_ + 1;
  bytes_since_snapshot_ += draft.encoded_records().size();
  image_ = std::make_shared<const metadata::Image>(draft.image());
  for (const std::string& event : draft.events()) log::info("{}", event);
  for (const std::string& warning : draft.warnings()) log::warn("{}", warning);
  co_await publish_(image_);
  co_return Result<>();
}

io::Task<> Controller::snapshot_if_due() {
  if (state_ != State::active || bytes_since_snapshot_ < std::max(kSnapshotAfterBytes, snapshot_bytes_))
    co_return;
  Bytes records = co_await io::run_on(runtime_.pool, [image = image_] {
    Bytes encoded;
    metadata::encode_records(metadata::snapshot_records(*image), encoded);
    return encoded;
  });
  snapshot_bytes_ = records.size();
  bytes_since_snapshot_ = 0;
  const Result<> saved = co_await store_.save_snapshot({last_index_, claim_.epoch, std::move(records)});
  if (!saved) log::warn("cannot save a snapshot of the metadata: {}", saved.error().message);
}

}  // namespace millrace::controller
