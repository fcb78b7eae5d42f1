// Runs our assignors on the cases that AssignorOracle.java describes, and answers in the same form.

#include <iostream>

#include "client/consumer/assignors.h"

namespace {

using millrace::client::Assignment;
using millrace::client::Subscriber;

template <typename T>
T next() {
  T value{};
  std::cin >> value;
  return value;
}

Subscriber next_member() {
  Subscriber member{.member_id = next<std::string>()};
  if (auto instance = next<std::string>(); instance != "-") member.instance_id = std::move(instance);
  member.topics.resize(next<size_t>());
  for (std::string& topic : member.topics) std::cin >> topic;
  return member;
}

void print(const Assignment& assignment) {
  for (const auto& [member, partitions] : assignment) {
    std::cout << member;
    for (const auto& [topic, partition] : partitions) std::cout << ' ' << topic << ':' << partition;
    std::cout << ';';
  }
  std::cout << '\n';
}

}  // namespace

int main() {
  for (std::string assignor; std::cin >> assignor;) {
    std::map<std::string, int32_t> counts;
    for (auto topics = next<size_t>(); topics > 0; --topics) {
      const auto topic = next<std::string>();
      counts[topic] = next<int32_t>();
    }
    millrace::client::Subscriptions members(next<size_t>());
    for (Subscriber& member : members) member = next_member();
    const auto assign =
        assignor == "range" ? millrace::client::assign_range : millrace::client::assign_round_robin;
    print(assign(members, counts));
  }
}
