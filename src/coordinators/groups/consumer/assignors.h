#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "config/broker_config.h"
#include "coordinators/groups/consumer/partitions.h"

namespace millrace::coordinators {

// Members that subscribe alike share a subscription, so that the problem's size is not members times topics.
struct AssignmentProblem {
  struct Topic {
    TopicId id;
    int32_t partitions = 0;
    std::vector<size_t> subscriptions;  // Those that have it: ascending, and each has a member.
  };
  struct Member {
    size_t subscription = 0;
    const Partitions* previous = nullptr;  // Its last target, which may overlap others or be out of date.
  };

  std::vector<Topic> topics;
  std::vector<Member> members;
};

// For each member, in order. Every partition goes to exactly one member, which subscribes to its topic.
std::vector<Partitions> assign_partitions(config::Assignor assignor, const AssignmentProblem& problem);

std::string_view assignor_name(config::Assignor assignor);
std::optional<config::Assignor> find_assignor(const std::vector<config::Assignor>& allowed,
                                              std::string_view name);

// For the assignors themselves: the members that subscribe to each topic. Topics share equal audiences.
struct Audiences {
  explicit Audiences(const AssignmentProblem& problem);

  std::vector<std::vector<size_t>> members;  // Each ascending.
  std::vector<size_t> of_topic;
};

// Not yet sorted.
std::vector<Partitions> assign_uniformly(const AssignmentProblem& problem, const Audiences& audiences);

}  // namespace millrace::coordinators
