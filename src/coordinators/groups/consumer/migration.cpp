#include "coordinators/groups/consumer/migration.h"

#include <set>

#include "coordinators/groups/payloads.h"

namespace millrace::coordinators {
namespace {

using protocol::ConsumerProtocolAssignment;
using protocol::ConsumerProtocolSubscription;

template <typename Topic>
Partitions partitions_named(const std::vector<Topic>& topics, const metadata::Image& image) {
  Partitions partitions;
  for (const auto& [name, indexes] : topics) {
    const metadata::Topic* topic = image.find_topic(name);
    if (topic == nullptr) continue;
    for (const int32_t index : indexes) {
      if (topic->find_partition(index) != nullptr) partitions.push_back({topic->id, index});
    }
  }
  make_set(partitions);
  return partitions;
}

// Their data in an assignment, which librdkafka's sticky one has, is only a hint for the next.
bool is_standard_assignor(const Offer& offer) {
  return offer.name == "range" || offer.name == "roundrobin" || offer.name == "sticky" ||
         offer.name == "cooperative-sticky";
}

Result<Partitions> read_classic_assignment(const Member& member, const metadata::Image& image) {
  if (member.assignment.empty()) return Partitions();
  const auto assignment = read_payload<ConsumerProtocolAssignment>(member.assignment);
  if (!assignment) return fail(Errc::unsupported, "an assignment cannot be read");
  if (assignment->user_data && !assignment->user_data->empty() &&
      !std::ranges::all_of(member.offers, is_standard_assignor)) {
    return fail(Errc::unsupported, "its assignor passes data of its own to the members");
  }
  return partitions_named(assignment->assigned_partitions, image);
}

Profile profile_of(const Member& member, std::optional<std::string> rack_id) {
  return {.instance_id = member.instance_id,
          .rack_id = std::move(rack_id),
          .client_id = member.client_id,
          .client_host = member.client_host,
          .rebalance_timeout_ms = static_cast<int32_t>(member.rebalance_timeout.count()),
          .classic = ClassicTerms{static_cast<int32_t>(member.session_timeout.count()), member.offers}};
}

const Offer* find_offer(const StoredConsumer& member, const std::string& name) {
  const std::vector<Offer>& offers = member.profile->classic->offers;
  const auto found = std::ranges::find(offers, name, &Offer::name);
  return found != offers.end() ? &*found : nullptr;
}

std::string shared_protocol(const StoredConsumerGroup& group) {
  const std::vector<Offer>& offers = group.members.begin()->second.profile->classic->offers;
  const auto shared = std::ranges::find_if(offers, [&](const Offer& offer) {
    return std::ranges::all_of(
        group.members, [&](const auto& entry) { return find_offer(entry.second, offer.name) != nullptr; });
  });
  return shared != offers.end() ? shared->name : offers.front().name;
}

}  // namespace

std::optional<ClassicSubscription> read_classic_subscription(ByteView payload, const metadata::Image& image) {
  auto said = read_payload<ConsumerProtocolSubscription>(payload);
  if (!said) return std::nullopt;
  make_set(said->topics);
  return ClassicSubscription{{std::move(said->topics), ""},
                             partitions_named(said->owned_partitions, image),
                             std::move(said->rack_id)};
}

Bytes classic_assignment(const Holdings& assigned, const Offer& offer, const metadata::Image& image) {
  ConsumerProtocolAssignment assignment;
  auto& topics = assignment.assigned_partitions;
  for (const auto& [partition, epoch] : assigned) {
    const metadata::Topic* topic = image.find_topic(partition.topic);
    if (topic == nullptr) continue;
    if (topics.empty() || topics.back().topic != topic->name) topics.push_back({topic->name, {}});
    topics.back().partitions.push_back(partition.index);
  }
  return encode_versioned(assignment, std::max<int16_t>(payload_version(offer.metadata), 0));
}

Result<StoredConsumerGroup> as_consumer_group(const ClassicGroup& group, const std::string& id,
                                              const Step& step, const metadata::Image& image) {
  const int32_t epoch = group.roster().empty() ? 1 : std::max(group.generation(), 1);
  StoredConsumerGroup converted{epoch, 0, epoch, {}};
  if (group.roster().empty()) return converted;
  if (group.protocol_type() != kConsumerProtocolType)
    return fail(Errc::unsupported, "its members are not consumers");

  std::set<PartitionId> taken;
  std::vector<std::pair<Progress*, Partitions>> claims;
  for (const auto& [member_id, member] : group.roster()) {
    auto said = read_classic_subscription(member.offers.front().metadata, image);
    if (!said) return fail(Errc::unsupported, "a subscription cannot be read");
    MILLRACE_TRY_VALUE(assigned, read_classic_assignment(member, image));
    StoredConsumer& stored = converted.members[member_id];
    stored = {profile_of(member, said->rack_id), said->subscription, assigned, Progress{epoch, epoch}};
    for (const PartitionId& partition : assigned) {
      if (!taken.insert(partition).second)
        return fail(Errc::unsupported, "its assignor gives a partition to two members");
      stored.progress->assigned.emplace(partition, epoch);
    }
    claims.emplace_back(&*stored.progress, std::move(said->owned));
  }
  // A cooperative member keeps what the last generation took from it until it joins again.
  for (const auto& [progress, owned] : claims) {
    for (const PartitionId& partition : owned) {
      if (taken.insert(partition).second) progress->revoking.emplace(partition, epoch);
    }
  }
  const ConsumerRecords records{id};
  for (const auto& [member_id, stored] : converted.members) {
    if (records.profile(member_id, *stored.profile, stored.subscription).size() > step.max_write_bytes ||
        records.progress(member_id, *stored.progress).size() > step.max_write_bytes) {
      return fail(Errc::unsupported, "a member is too large to store");
    }
  }
  return converted;
}

Generation as_generation(const StoredConsumerGroup& group, const Step& step, const metadata::Image& image) {
  Generation generation{*group.assignment_epoch,
                        std::string(kConsumerProtocolType),
                        shared_protocol(group),
                        std::nullopt,
                        step.wall_ms,
                        {}};
  for (const auto& [member_id, member] : group.members) {
    const Profile& profile = *member.profile;
    const Offer* shared = find_offer(member, *generation.protocol);
    const Offer& offer = shared != nullptr ? *shared : profile.classic->offers.front();
    generation.members.push_back({member_id, profile.instance_id, profile.client_id, profile.client_host,
                                  profile.rebalance_timeout_ms, profile.classic->session_timeout_ms,
                                  offer.metadata,
                                  classic_assignment(member.progress->assigned, offer, image)});
  }
  return generation;
}

}  // namespace millrace::coordinators
