#include "controller/controller.h"

#include <algorithm>
#include <utility>

#include "controller/access.h"
#include "controller/configs.h"
#include "controller/duties.h"
#include "controller/imports.h"
#include "controller/items.h"
#include "controller/member/member.h"
#include "controller/partitions.h"
#include "controller/topics.h"
#include "io/log_limiter.h"

namespace millrace::controller {
namespace {

// How long a member waits for its own image to show a change, which may mean opening thousands of logs.
constexpr std::chrono::seconds kPublishingTime{30};

// To validate is to decide on a copy that is thrown away.
template <typename Decide>
auto in_mode(Mode mode, Decide decide) {
  return [mode, decide = std::move(decide)](Draft& draft) {
    if (mode == Mode::commit) return decide(draft);
    Draft scratch(draft.image());
    return decide(scratch);
  };
}

template <typename Request>
Result<Request> decode_request(ByteView frame) {
  protocol::Reader reader(frame);
  MILLRACE_TRY(protocol::parse_request_header(reader, true));
  return protocol::decode<Request>(reader.rest(), wire::kVersion);
}

// A start, but for a replication factor, of which it only checks that one could be made.
Result<> suppose_start(Draft& draft, const config::BrokerConfig& config, const MoveRequest& request) {
  if (request.goal == protocol::MoveGoal::balance) return begin_balance(draft);
  if (request.goal == protocol::MoveGoal::drain) return begin_drain(draft, request.broker);
  return check_replication_factor(draft.image(), config, request.topic, request.replication_factor);
}

Result<Progress> start_moves(Draft& draft, const config::BrokerConfig& config, const MoveRequest& request) {
  if (request.goal == protocol::MoveGoal::replication_factor)
    return change_replication_factor(draft, config, request.topic, request.replication_factor);
  MILLRACE_TRY(suppose_start(draft, config, request));
  return Progress::done;
}

Result<bool> cancel_moves(Draft& draft, const config::BrokerConfig& config, const MoveRequest& request) {
  if (request.goal == protocol::MoveGoal::balance) return end_balance(draft, "the balance was cancelled");
  if (request.goal == protocol::MoveGoal::drain) return cancel_drain(draft, config, request.broker);
  return fail(Errc::invalid_request, "A new replication factor is cancelled as any reassignment is.");
}

}  // namespace

struct Controller::Parts {
  Parts(io::Runtime& runtime, const config::BrokerConfig& config, metadata::Store& store,
        metadata::View cached, Host& host)
      : follower(store, std::move(cached), config.zookeeper_connect.has_value()),
        sequencer(runtime, config, store, follower),
        context{runtime, config, store, follower, sequencer},
        publisher(host, config.node_id, follower.changes()),
        member(context, host, desk, challenger, publisher, producer_ids) {}

  // Runs the task that `make` returns on the control loop.
  template <typename T, typename Make>
  io::Future<T> run(Make make) {
    return io::ask<T>(context.runtime.control,
                      [this, make = std::move(make)](io::Promise<T> promise) mutable {
                        scope.spawn(make(), std::move(promise));
                      });
  }

  template <typename T, typename Decide>
  io::Future<Outcomes<T>> administer(size_t items, Decide decide) {
    return run<Outcomes<T>>([this, items, decide = std::move(decide)]() mutable {
      return decide_here<T>(items, std::move(decide));
    });
  }

  template <typename T, typename Decide>
  io::Task<Outcomes<T>> decide_here(size_t items, Decide decide) {
    Result<Outcomes<T>> outcomes = co_await sequencer.decide(std::move(decide));
    const Result<> served = outcomes ? co_await await_published(follower.index()) : fail(outcomes.error());
    co_return served ? std::move(*outcomes) : refuse_all<T>(items, served.error());
  }

  template <typename T, typename Decide>
  io::Task<Result<T>> decide_one(Decide decide) {
    Outcomes<T> outcomes = co_await decide_here<T>(
        1, [decide = std::move(decide)](Draft& draft) { return Outcomes<T>{decide(draft)}; });
    co_return std::move(outcomes.front());
  }

  template <typename Request>
  io::Task<Result<io::Outgoing>> answer_at_desk(SharedBytes frame, int32_t correlation_id,
                                                BrokerId& beating) {
    Result<Request> request = decode_request<Request>(frame.view());
    if (!request) co_return fail(std::move(request.error()));
    if (std::is_same_v<Request, protocol::MemberHeartbeatRequest>)
      beating = BrokerId(request->sender.broker_id);
    co_return protocol::frame_response(correlation_id, co_await desk.answer(std::move(*request)),
                                       wire::kVersion);
  }

  io::Task<Result<>> await_published(metadata::LogIndex index);
  io::Task<Outcomes<>> ensure_topics(std::vector<std::string> names);
  io::Task<Result<>> ensure_topic(std::string name) {
    co_return (co_await ensure_topics({std::move(name)}))[0];
  }
  io::Task<Outcomes<metadata::Partition>> alter_isr(std::vector<IsrChange> changes);
  io::Task<Result<MoveReport>> steer_moves(MoveRequest request);
  io::Task<Result<MoveReport>> look_at_moves(MoveRequest request);
  io::Task<protocol::Standing> admit(protocol::Sender sender) {
    co_return desk.standing(co_await desk.admit(std::move(sender)));
  }

  Follower follower;
  Sequencer sequencer;
  const Context context;
  Publisher publisher;
  Desk desk{context};
  Challenger challenger{context, desk};
  Line line{context, desk};
  ProducerIdPool producer_ids{context, line};
  Member member;
  io::LogLimiter refusals{context.runtime.clock};
  int64_t isr_sequence = 0;
  bool stopped = false;
  io::Scope scope;
};

io::Task<Result<>> Controller::Parts::await_published(metadata::LogIndex index) {
  const io::Instant deadline = context.now() + kPublishingTime;
  while (publisher.index() < index) {
    if (stopped || (context.in_cluster() && context.now() >= deadline)) {
      co_return fail(Errc::timed_out, "The change was made, but this broker does not serve it yet.");
    }
    co_await follower.changes().wait(context.in_cluster() ? std::optional(deadline - context.now())
                                                          : std::nullopt);
  }
  co_return Result<>();
}

io::Task<Outcomes<>> Controller::Parts::ensure_topics(std::vector<std::string> names) {
  const size_t items = names.size();
  const auto response =
      co_await line.ask(protocol::EnsureTopicsRequest{context.sender(member.epoch()), std::move(names)});
  Result<> served =
      response ? co_await await_published(metadata::LogIndex(response->log_index)) : fail(response.error());
  if (served && response->outcomes.size() != items)
    served = fail(Errc::timed_out, "The answer was incomplete.");
  if (!served) co_return refuse_all<void>(items, served.error());
  Outcomes<> outcomes;
  for (const auto& outcome : response->outcomes) outcomes.push_back(wire::result_of(outcome));
  // A Metadata reply has room only for the code.
  const auto refused = std::ranges::find(response->outcomes, protocol::ErrorCode::policy_violation,
                                         &protocol::EnsureTopicsResponse::Outcome::error_code);
  if (refused != response->outcomes.end())
    refusals.warn("did not create a topic on first use: {}", refused->error_message);
  co_return outcomes;
}

io::Task<Outcomes<metadata::Partition>> Controller::Parts::alter_isr(std::vector<IsrChange> changes) {
  protocol::AlterIsrRequest request{context.sender(member.epoch()), ++isr_sequence};
  for (const IsrChange& change : changes) request.changes.push_back(wire::pack(change));
  const auto response = co_await line.ask(std::move(request));
  if (!response || response->outcomes.size() != changes.size()) {
    // Whatever the cause, the leader must take the outcome as unknown.
    const std::string why = response ? "The answer was incomplete." : response.error().message;
    co_return refuse_all<metadata::Partition>(changes.size(), {Errc::not_controller, why});
  }
  Outcomes<metadata::Partition> outcomes;
  for (const auto& outcome : response->outcomes) outcomes.push_back(wire::unpack(outcome));
  co_return outcomes;
}

io::Task<Result<MoveReport>> Controller::Parts::steer_moves(MoveRequest request) {
  const config::BrokerConfig& config = context.config;
  if (request.action == protocol::MoveAction::cancel) {
    const Result<bool> cancelled = co_await decide_one<bool>(
        [&config, request](Draft& draft) { return cancel_moves(draft, config, request); });
    if (!cancelled) co_return fail(cancelled.error());
    co_return MoveReport{.image = follower.view().image, .under_way = *cancelled};
  }
  if (request.action != protocol::MoveAction::start) co_return co_await look_at_moves(std::move(request));
  for (Result<Progress> progress = Progress::more; *progress == Progress::more;) {
    progress = co_await decide_one<Progress>(
        [&config, request](Draft& draft) { return start_moves(draft, config, request); });
    if (!progress) co_return fail(progress.error());
  }
  co_return co_await look_at_moves(std::move(request));
}

// Only the controller answers: an older image would show a goal as reached that has only just been set.
io::Task<Result<MoveReport>> Controller::Parts::look_at_moves(MoveRequest request) {
  if (!sequencer.active())
    co_return fail(Errc::not_controller, "No controller can be reached at the moment: try again.");
  Draft supposed(follower.image());
  if (request.action == protocol::MoveAction::show ||
      request.goal == protocol::MoveGoal::replication_factor) {
    if (Result<> allowed = suppose_start(supposed, context.config, request); !allowed)
      co_return fail(std::move(allowed.error()));
  }
  co_return co_await io::run_on(context.runtime.pool,
                                [image = follower.view().image, after = supposed.image(), request] {
                                  return report_moves(image, after, request);
                                });
}

Controller::Controller(io::Runtime& runtime, const config::BrokerConfig& config, metadata::Store& store,
                       metadata::View cached, Host& host)
    : parts_(std::make_unique<Parts>(runtime, config, store, std::move(cached), host)) {}

Controller::~Controller() = default;

io::Task<Result<>> Controller::start(Registration self) { return parts_->member.join(std::move(self)); }
void Controller::abandon(Error why) { parts_->member.abandon(std::move(why)); }
io::Task<Error> Controller::failure() { return parts_->member.failure(); }
bool Controller::is_retired() const { return parts_->member.is_retired(); }
io::Task<> Controller::leave() { return parts_->member.leave(); }

void Controller::republish() { parts_->publisher.repeat(); }

io::Task<> Controller::stop() {
  parts_->sequencer.resign({Errc::not_controller, "The broker is stopping."});
  // A single node's folder must stay locked until its log is written. ZooKeeper fences a late write itself.
  if (!parts_->context.in_cluster()) co_await parts_->sequencer.settle();
  co_await parts_->publisher.stop();
  parts_->stopped = true;
  parts_->follower.changes().notify();
}

io::Future<Outcomes<CreatedTopic>> Controller::create_topics(std::vector<NewTopic> topics, Mode mode) {
  const size_t items = topics.size();
  return parts_->administer<CreatedTopic>(
      items, in_mode(mode, [&context = parts_->context, topics = std::move(topics)](Draft& draft) {
        return controller::create_topics(draft, context.config, context.runtime.random, topics);
      }));
}

io::Future<Outcomes<TopicName>> Controller::delete_topics(std::vector<TopicName> topics) {
  const size_t items = topics.size();
  return parts_->administer<TopicName>(
      items, [&config = parts_->context.config, topics = std::move(topics)](Draft& draft) {
        return controller::delete_topics(draft, config, topics);
      });
}

io::Future<Outcomes<>> Controller::grow_topics(std::vector<TopicGrowth> topics, Mode mode) {
  const size_t items = topics.size();
  return parts_->administer<void>(
      items, in_mode(mode, [&config = parts_->context.config, topics = std::move(topics)](Draft& draft) {
        return controller::grow_topics(draft, config, topics);
      }));
}

io::Future<Outcomes<>> Controller::alter_configs(std::vector<ConfigChange> changes, Mode mode) {
  const size_t items = changes.size();
  return parts_->administer<void>(
      items, in_mode(mode, [&config = parts_->context.config, changes = std::move(changes)](Draft& draft) {
        return controller::alter_configs(draft, changes, config);
      }));
}

io::Future<Outcomes<>> Controller::elect_leaders(Election election, std::vector<PartitionName> partitions) {
  const size_t items = partitions.size();
  return parts_->administer<void>(
      items, [&parts = *parts_, election, partitions = std::move(partitions)](Draft& draft) {
        return controller::elect_leaders(draft, parts.context.config, election, partitions,
                                         parts.sequencer.positions());
      });
}

io::Future<Outcomes<>> Controller::alter_reassignments(std::vector<Reassignment> reassignments) {
  const size_t items = reassignments.size();
  return parts_->administer<void>(
      items, [&config = parts_->context.config, reassignments = std::move(reassignments)](Draft& draft) {
        return controller::alter_reassignments(draft, config, reassignments);
      });
}

io::Future<Outcomes<>> Controller::create_acls(std::vector<security::Acl> acls) {
  const size_t items = acls.size();
  return parts_->administer<void>(
      items, [acls = std::move(acls)](Draft& draft) { return controller::create_acls(draft, acls); });
}

io::Future<Outcomes<std::vector<security::Acl>>> Controller::delete_acls(
    std::vector<security::AclFilter> filters) {
  const size_t items = filters.size();
  return parts_->administer<std::vector<security::Acl>>(items, [filters = std::move(filters)](Draft& draft) {
    return controller::delete_acls(draft, filters);
  });
}

io::Future<Outcomes<>> Controller::alter_users(std::vector<UserChange> changes) {
  const size_t items = changes.size();
  return parts_->administer<void>(items, [changes = std::move(changes)](Draft& draft) {
    return controller::alter_users(draft, changes);
  });
}

io::Future<Outcomes<>> Controller::alter_quotas(std::vector<QuotaChange> changes, Mode mode) {
  const size_t items = changes.size();
  return parts_->administer<void>(items, in_mode(mode, [changes = std::move(changes)](Draft& draft) {
                                    return controller::alter_quotas(draft, changes);
                                  }));
}

io::Future<Outcomes<ImportStatus>> Controller::steer_imports(std::vector<ImportStep> steps) {
  const size_t items = steps.size();
  return parts_->administer<ImportStatus>(
      items, [&context = parts_->context, steps = std::move(steps)](Draft& draft) {
        return controller::steer_imports(draft, context.config, context.runtime.random, steps);
      });
}

io::Future<Result<MoveReport>> Controller::steer_moves(MoveRequest request) {
  return parts_->run<Result<MoveReport>>([&parts = *parts_, request = std::move(request)]() mutable {
    return parts.steer_moves(std::move(request));
  });
}

io::Future<Result<>> Controller::unregister_broker(BrokerId broker) {
  return parts_->run<Result<>>([&parts = *parts_, broker] {
    return parts.decide_one<void>(
        [broker](Draft& draft) { return controller::unregister_broker(draft, broker); });
  });
}

io::Future<Outcomes<>> Controller::ensure_topics(std::vector<std::string> names) {
  return parts_->run<Outcomes<>>([&parts = *parts_, names = std::move(names)]() mutable {
    return parts.ensure_topics(std::move(names));
  });
}

io::Future<Result<>> Controller::ensure_offsets_topic() {
  return ensure_internal_topic(metadata::kOffsetsTopic);
}

io::Future<Result<>> Controller::ensure_internal_topic(std::string_view name) {
  return parts_->run<Result<>>(
      [&parts = *parts_, name = std::string(name)] { return parts.ensure_topic(name); });
}

io::Future<Result<ProducerId>> Controller::next_producer_id() {
  return parts_->run<Result<ProducerId>>(
      [&parts = *parts_] { return parts.producer_ids.next(parts.member.epoch()); });
}

io::Future<Outcomes<metadata::Partition>> Controller::alter_isr(std::vector<IsrChange> changes) {
  return parts_->run<Outcomes<metadata::Partition>>(
      [&parts = *parts_, changes = std::move(changes)]() mutable {
        return parts.alter_isr(std::move(changes));
      });
}

metadata::BrokerEpoch Controller::broker_epoch() const { return parts_->member.epoch(); }
io::Instant Controller::last_contact() const { return parts_->member.last_contact(); }

io::Future<Controller::Route> Controller::route() {
  return io::run_on(parts_->context.runtime.control, [&parts = *parts_] {
    const Context& context = parts.context;
    Route route{.here = parts.sequencer.active(), .sender = context.sender(parts.member.epoch())};
    if (context.now() - parts.member.last_contact() < context.timing.session) {
      route.address = context.address_of(parts.follower.claim().controller);
    }
    return route;
  });
}

io::Future<protocol::Standing> Controller::admit(protocol::Sender sender) {
  return parts_->run<protocol::Standing>(
      [&parts = *parts_, sender = std::move(sender)]() mutable { return parts.admit(std::move(sender)); });
}

io::Future<metadata::LogIndex> Controller::published_index() {
  return io::run_on(parts_->context.runtime.control, [&parts = *parts_] { return parts.publisher.index(); });
}

io::Future<Result<>> Controller::await_published(metadata::LogIndex index) {
  return parts_->run<Result<>>([&parts = *parts_, index] { return parts.await_published(index); });
}

bool Controller::serves(protocol::ApiKey key) {
  return key >= protocol::ApiKey::register_member && key <= protocol::ApiKey::ensure_topics;
}

io::Task<Result<io::Outgoing>> Controller::answer(SharedBytes frame, BrokerId& beating) {
  using protocol::ApiKey;
  const Result<protocol::RequestPrefix> prefix = protocol::peek_request(frame.view());
  if (!prefix) co_return fail(prefix.error());
  const auto [key, version, id] = *prefix;
  if (!serves(key) || version != wire::kVersion) {
    co_return fail(Errc::unsupported, "it sent {} version {} among control requests", name(key), version);
  }
  switch (key) {
    case ApiKey::register_member:
      co_return co_await parts_->answer_at_desk<protocol::RegisterMemberRequest>(frame, id, beating);
    case ApiKey::member_heartbeat:
      co_return co_await parts_->answer_at_desk<protocol::MemberHeartbeatRequest>(frame, id, beating);
    case ApiKey::alter_isr:
      co_return co_await parts_->answer_at_desk<protocol::AlterIsrRequest>(frame, id, beating);
    case ApiKey::reserve_producer_ids:
      co_return co_await parts_->answer_at_desk<protocol::ReserveProducerIdsRequest>(frame, id, beating);
    case ApiKey::ensure_topics:
      co_return co_await parts_->answer_at_desk<protocol::EnsureTopicsRequest>(frame, id, beating);
    default:
      const auto challenge = decode_request<protocol::ChallengeControllerRequest>(frame.view());
      if (!challenge) co_return fail(challenge.error());
      co_return protocol::frame_response(id, parts_->challenger.answer(*challenge), wire::kVersion);
  }
}

void Controller::on_heartbeats_ended(BrokerId broker) { parts_->desk.on_heartbeats_ended(broker); }

}  // namespace millrace::controller
