// The consumer protocol of KIP-848: the coordinator assigns, and a member says in each heartbeat what it
// holds.

#include "client/consumer/member.h"
#include "protocol/consumer_group_heartbeat.h"

namespace millrace::client {
namespace {

using Request = protocol::ConsumerGroupHeartbeatRequest;
using Response = protocol::ConsumerGroupHeartbeatResponse;

constexpr int32_t kJoining = 0;
constexpr int32_t kLeaving = -1;
constexpr int32_t kLeavingForAWhile = -2;

class ModernMember final : public Member {
 public:
  ModernMember(Desk& desk, Handover& handover)
      : desk_(desk), handover_(handover), member_id_(desk.context.random.uuid().to_string()) {}

  io::Task<ClientError> take_part() override;
  void reconsider() override;
  io::Task<> leave(bool for_good, Attempts& attempts) override;

 private:
  Request heartbeat();
  io::Task<Outcome<Response>> beat();
  void accept(const Response& answer);
  bool has_news();
  void start_over();

  Desk& desk_;
  Handover& handover_;
  std::string member_id_;
  int32_t epoch_ = kJoining;
  bool may_be_known_ = false;

  std::set<PartitionId> given_;
  // Of the topics in `given_`, as far as the metadata has shown them.
  std::map<TopicId, std::string> names_;
  std::set<PartitionId> aimed_at_;
  // All that the program may hold. The coordinator hands on whatever is missing from this.
  std::set<PartitionId> claimed_;
  std::set<PartitionId> told_claim_;
  std::set<std::string> told_topics_;
};

io::Task<ClientError> ModernMember::take_part() {
  start_over();
  Setbacks setbacks(desk_);
  const io::Clock& clock = desk_.context.clock;
  while (true) {
    while (epoch_ == kJoining && !handover_.is_settled()) co_await desk_.group_changed.wait();
    const Outcome<Response> answer = co_await beat();
    if (answer) {
      setbacks.forget();
      accept(*answer);
      const io::Instant next =
          clock.now() + std::max(io::Millis(answer->heartbeat_interval_ms), io::Millis(1));
      while (!has_news() && clock.now() < next) co_await desk_.group_changed.wait(next - clock.now());
    } else if (answer.error().kind() == Kind::rebalanced ||
               (answer.error().kind() == Kind::not_found && epoch_ != kJoining)) {
      handover_.lose();
      start_over();
      co_await io::sleep(backoff(desk_.context, 1));
    } else if (const Outcome<> again = co_await setbacks.endure(answer.error()); !again) {
      co_return again.error();
    }
  }
}

// Every heartbeat says everything, so none depends on an earlier one having arrived.
Request ModernMember::heartbeat() {
  const ClientSettings& settings = desk_.context.settings;
  told_topics_ = desk_.subscription;
  told_claim_ = claimed_;
  Request request{.group_id = desk_.options.group,
                  .member_id = member_id_,
                  .member_epoch = epoch_,
                  .instance_id = desk_.options.instance_id,
                  .rebalance_timeout_ms = static_cast<int32_t>(settings.number("max.poll.interval.ms")),
                  .subscribed_topic_names = std::vector(told_topics_.begin(), told_topics_.end())};
  if (const std::string& assignor = settings.text("group.remote.assignor"); !assignor.empty()) {
    request.server_assignor = assignor;
  }
  auto& topics = request.topic_partitions.emplace();
  for (const auto& [topic, index] : told_claim_) {
    if (topics.empty() || topics.back().topic_id != topic) topics.push_back({.topic_id = topic});
    topics.back().partitions.push_back(index);
  }
  return request;
}

// A heartbeat is never held, so it shares a connection with commits and with leave(), and keeps their order.
io::Task<Outcome<Response>> ModernMember::beat() {
  const auto channel = co_await desk_.cluster.channel(desk_.coordinator());
  if (!channel) co_return failure(channel.error());
  may_be_known_ = true;
  auto reply = co_await (*channel)->call(heartbeat());
  if (!reply) co_return failure(reply.error());
  Response& answer = reply->body;
  if (answer.error_code == ErrorCode::none) co_return std::move(answer);
  co_return failure(refusal(answer.error_code, group_subject(desk_.options.group), answer.error_message));
}

void ModernMember::accept(const Response& answer) {
  if (answer.member_id && !answer.member_id->empty()) member_id_ = *answer.member_id;
  epoch_ = answer.member_epoch;
  desk_.identity = {desk_.options.group, member_id_, epoch_, desk_.options.instance_id};
  if (answer.assignment) {
    given_.clear();
    for (const auto& [topic, indexes] : answer.assignment->topic_partitions) {
      for (const int32_t index : indexes) given_.insert({topic, index});
    }
  }
  reconsider();
  if (aimed_at_.size() < given_.size()) desk_.cluster.refresh_soon();
}

void ModernMember::reconsider() {
  std::map<TopicId, std::string> known = std::exchange(names_, {});
  for (const std::string& name : desk_.subscription) {
    if (const auto topic = desk_.cluster.find(name)) known.emplace(topic->id, name);
  }
  std::set<PartitionId> ids;
  Partitions partitions;
  for (const PartitionId& id : given_) {
    const auto name = known.find(id.topic);
    if (name == known.end() || !desk_.subscription.contains(name->second)) continue;
    names_.insert(*name);
    ids.insert(id);
    partitions.insert({name->second, id.index});
  }
  if (ids != aimed_at_) {
    claimed_.insert(ids.begin(), ids.end());
    aimed_at_ = std::move(ids);
    handover_.aim(std::move(partitions));
  }
  desk_.group_changed.notify();
}

// The next owner of a partition waits for this member's word, so that goes out at once.
bool ModernMember::has_news() {
  if (handover_.is_settled()) claimed_ = aimed_at_;
  return claimed_ != told_claim_ || desk_.subscription != told_topics_;
}

void ModernMember::start_over() {
  epoch_ = kJoining;
  given_.clear();
  aimed_at_.clear();
  claimed_.clear();
}

io::Task<> ModernMember::leave(bool for_good, Attempts& attempts) {
  if (!may_be_known_) co_return;
  const ConsumerOptions& options = desk_.options;
  Request request{.group_id = options.group,
                  .member_id = member_id_,
                  .member_epoch = options.instance_id && !for_good ? kLeavingForAWhile : kLeaving,
                  .instance_id = options.instance_id};
  std::ignore = co_await ask(desk_.cluster, desk_.coordinator(), std::move(request), attempts,
                             [](const Response& answer) { return answer.error_code; });
  may_be_known_ = false;
}

}  // namespace

std::unique_ptr<Member> make_modern_member(Desk& desk, Handover& handover) {
  return std::make_unique<ModernMember>(desk, handover);
}

}  // namespace millrace::client
