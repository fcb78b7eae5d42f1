#include "client/cluster.h"

#include <algorithm>

#include "config/text.h"
#include "protocol/find_coordinator.h"

namespace millrace::client {
namespace {

// Before this version a client cannot keep a broker from creating the topics that it asks about.
constexpr Versions kMetadataVersions{.min = 4};
constexpr Versions kOneCoordinatorVersions{.min = 1, .max = 3};

TopicView view_of(const protocol::MetadataResponse::Topic& topic) {
  TopicView view{.name = topic.name.value_or(""), .id = topic.topic_id, .error = topic.error_code};
  if (view.error == ErrorCode::none && topic.partitions.empty()) view.error = ErrorCode::leader_not_available;
  if (view.error != ErrorCode::none) return view;
  view.partitions.resize(topic.partitions.size());
  for (const auto& partition : topic.partitions) {
    const auto index = static_cast<size_t>(partition.partition_index);
    if (index >= view.partitions.size()) continue;
    view.partitions[index] = {BrokerId(partition.leader_id), LeaderEpoch(partition.leader_epoch)};
  }
  return view;
}

// A broker whose metadata lags must not take the client back to an old leader, or to fewer partitions.
void keep_what_is_newer(const TopicView& known, TopicView& heard) {
  if (!heard.id.valid() || heard.id != known.id || heard.error != ErrorCode::none) return;
  heard.partitions.resize(std::max(heard.partitions.size(), known.partitions.size()));
  for (size_t index = 0; index < known.partitions.size(); ++index) {
    if (known.partitions[index].epoch > heard.partitions[index].epoch) {
      heard.partitions[index] = known.partitions[index];
    }
  }
}

}  // namespace

std::string subject(const Target& target) {
  if (const auto* broker = std::get_if<BrokerId>(&target)) return fmt::format("broker {}", *broker);
  const auto* coordinator = std::get_if<Coordinator>(&target);
  if (coordinator == nullptr) return "the cluster";
  return fmt::format("the coordinator of {} {}",
                     coordinator->of == Coordinator::Of::group ? "group" : "transactional id",
                     config::in_quotes(coordinator->key));
}

Cluster::Cluster(const Context& context, bool creates_topics)
    : context_(context),
      creates_topics_(creates_topics),
      channels_(context),
      first_contact_(context.random.below(UINT16_MAX)) {}

void Cluster::track(const std::string& topic) {
  if (!topics_.try_emplace(topic).second) return;
  has_new_topic_ = true;
  refresh_soon();
}

void Cluster::untrack(const std::string& topic) { topics_.erase(topic); }

std::shared_ptr<const TopicView> Cluster::find(std::string_view topic) const {
  const auto found = topics_.find(topic);
  return found == topics_.end() ? nullptr : found->second;
}

io::Task<Outcome<std::shared_ptr<const TopicView>>> Cluster::topic(std::string name, Attempts& attempts) {
  if (auto known = find(name); known && known->error == ErrorCode::none) co_return known;
  while (true) {
    track(name);
    Outcome<> step = co_await attempts.bound(refresh(), context_.settings.text("bootstrap.servers"));
    const auto view = find(name);
    if (step && view && view->error == ErrorCode::none) co_return view;
    if (!step) {
      step = co_await attempts.again(step.error());
    } else if (view) {
      const ClientError cause = refusal(view->error, topic_subject(name));
      const bool may_be_on_its_way = creates_topics_ && cause.kind() == Kind::not_found;
      step = co_await (may_be_on_its_way ? attempts.pause(cause) : attempts.again(cause));
    }
    if (!step) co_return failure(step.error());
  }
}

void Cluster::refresh_soon() {
  stale_ = true;
  wanted_.notify();
  if (tasks_.empty()) tasks_.spawn(keep_fresh());
}

io::Task<Outcome<>> Cluster::refresh() {
  const uint64_t awaited = refreshes_begun_ + 1;
  refresh_soon();
  while (refreshes_ended_ < awaited) co_await refreshed_.wait();
  if (trouble_) co_return failure(*trouble_);
  co_return Outcome<>();
}

io::Task<> Cluster::keep_fresh() {
  // Topics that are tracked in one turn of the loop share a request.
  co_await io::sleep(io::Duration(0));
  for (int failures = 0;;) {
    stale_ = has_new_topic_ = false;
    ++refreshes_begun_;
    const Outcome<> outcome = co_await fetch_metadata();
    ++refreshes_ended_;
    trouble_ = outcome ? std::nullopt : std::optional(outcome.error());
    failures = outcome ? 0 : failures + 1;
    refreshed_.notify();

    const io::Instant earliest = context_.clock.now() + backoff(context_, failures);
    if (outcome && !stale_) co_await wanted_.wait(context_.settings.millis("metadata.max.age.ms"));
    while (!has_new_topic_ && context_.clock.now() < earliest)
      co_await wanted_.wait(earliest - context_.clock.now());
  }
}

io::Task<Outcome<>> Cluster::fetch_metadata() {
  const auto contact = co_await channels_.to_any(contacts());
  if (!contact) co_return failure(contact.error());
  protocol::MetadataRequest request{.allow_auto_topic_creation = creates_topics_};
  request.topics.emplace();
  for (const auto& [name, view] : topics_) request.topics->push_back({.name = name});
  const auto reply = co_await (*contact)->call(request, kMetadataVersions);
  if (!reply) co_return failure(reply.error());
  const protocol::MetadataResponse& response = reply->body;
  if (response.error_code != ErrorCode::none || response.brokers.empty()) {
    // It may be starting or cut off, so the next try goes to another.
    (*contact)->connection().close({Errc::connection_closed, "it knows of no brokers"});
    co_return failure(Kind::unreachable, "{} knows of no brokers", (*contact)->address().to_string());
  }
  brokers_.clear();
  for (const auto& broker : response.brokers) {
    brokers_[BrokerId(broker.node_id)] = {broker.host, static_cast<uint16_t>(broker.port)};
  }
  for (const auto& topic : response.topics) learn(topic);
  co_return Outcome<>();
}

void Cluster::learn(const protocol::MetadataResponse::Topic& topic) {
  TopicView heard = view_of(topic);
  const auto tracked = topics_.find(heard.name);
  if (tracked == topics_.end()) return;
  if (tracked->second) keep_what_is_newer(*tracked->second, heard);
  tracked->second = std::make_shared<const TopicView>(std::move(heard));
}

// The first contacts stay in the list, since every broker may have moved.
std::vector<io::Address> Cluster::contacts() {
  std::vector<io::Address> addresses = context_.settings.bootstrap_servers();
  for (const auto& [id, address] : brokers_) {
    if (std::ranges::find(addresses, address) == addresses.end()) addresses.push_back(address);
  }
  std::ranges::rotate(addresses,
                      addresses.begin() + static_cast<ptrdiff_t>(first_contact_++ % addresses.size()));
  return addresses;
}

io::Task<Outcome<std::shared_ptr<Channel>>> Cluster::channel(Target target, Lane lane) {
  if (std::holds_alternative<AnyBroker>(target)) co_return co_await channels_.to_any(contacts());
  if (const auto* coordinator = std::get_if<Coordinator>(&target)) {
    const Outcome<BrokerId> located = co_await locate(*coordinator);
    if (!located) co_return failure(located.error());
    target = *located;
  }
  const BrokerId broker = std::get<BrokerId>(target);
  if (!brokers_.contains(broker)) {
    if (const Outcome<> fresh = co_await refresh(); !fresh) co_return failure(fresh.error());
    if (!brokers_.contains(broker)) co_return failure(Kind::unreachable, "broker {} is not live", broker);
  }
  auto opened = co_await channels_.to(brokers_.at(broker), lane);
  if (opened) co_return opened;
  const ClientError& cause = opened.error();
  co_return failure({cause.kind(), fmt::format("broker {}: {}", broker, cause.what()), cause.broker_code()});
}

io::Task<Outcome<BrokerId>> Cluster::locate(Coordinator coordinator) {
  if (const auto known = coordinators_.find(coordinator); known != coordinators_.end())
    co_return known->second;
  const auto contact = co_await channels_.to_any(contacts());
  if (!contact) co_return failure(contact.error());
  const protocol::FindCoordinatorRequest request{.key = coordinator.key,
                                                 .key_type = std::to_underlying(coordinator.of)};
  const auto reply = co_await (*contact)->call(request, kOneCoordinatorVersions);
  if (!reply) co_return failure(reply.error());
  const protocol::FindCoordinatorResponse& found = reply->body;
  if (found.error_code != ErrorCode::none) {
    co_return failure(refusal(found.error_code, subject(coordinator), found.error_message));
  }
  const BrokerId broker(found.node_id);
  brokers_[broker] = {found.host, static_cast<uint16_t>(found.port)};
  co_return coordinators_[coordinator] = broker;
}

void Cluster::doubt(const Target& target) {
  if (const auto* coordinator = std::get_if<Coordinator>(&target)) coordinators_.erase(*coordinator);
  if (std::holds_alternative<BrokerId>(target)) refresh_soon();
}

}  // namespace millrace::client
