#pragma once

#include <optional>
#include <string>

#include "coordinators/groups/classic_group.h"
#include "coordinators/groups/consumer/records.h"

// Translates members and whole groups between the classic protocol and the consumer protocol.
namespace millrace::coordinators {

struct ClassicSubscription {
  Subscription subscription;
  Partitions owned;
  std::optional<std::string> rack_id;
};

std::optional<ClassicSubscription> read_classic_subscription(ByteView payload, const metadata::Image& image);
// In the version of the subscription in `offer`.
Bytes classic_assignment(const Holdings& assigned, const Offer& offer, const metadata::Image& image);

// The error says why the members cannot be taken over.
Result<StoredConsumerGroup> as_consumer_group(const ClassicGroup& group, const std::string& id,
                                              const Step& step, const metadata::Image& image);
// For a group whose members are all classic. It has no leader, so it rebalances whenever it is restored.
Generation as_generation(const StoredConsumerGroup& group, const Step& step, const metadata::Image& image);

}  // namespace millrace::coordinators
