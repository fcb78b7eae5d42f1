#pragma once

#include <vector>

#include "broker/api/request.h"

namespace millrace::broker {

template <typename Topic>
struct DeniedTopic {
  Topic topic;
  protocol::ErrorCode error;
};

// Takes from a request for a coordinator the topics that the client may not use. An id that this loop does
// not know goes too: the coordinator's loop might know it, and nobody would have checked its name.
template <typename Topic>
std::vector<DeniedTopic<Topic>> take_denied(const Request& request, std::vector<Topic>& topics,
                                            const Check& may, bool by_id = false) {
  std::vector<DeniedTopic<Topic>> denied;
  if (!may.is_enforced()) return denied;
  for (Topic& topic : std::exchange(topics, {})) {
    const std::string* name = &topic.name;
    if constexpr (requires { topic.topic_id; }) {
      const metadata::Topic* known = by_id ? request.shard.image()->find_topic(topic.topic_id) : nullptr;
      if (by_id) name = known != nullptr ? &known->name : nullptr;
    }
    if (name == nullptr) {
      denied.push_back({std::move(topic), protocol::ErrorCode::unknown_topic_id});
    } else if (!may(*name)) {
      denied.push_back({std::move(topic), protocol::ErrorCode::topic_authorization_failed});
    } else {
      topics.push_back(std::move(topic));
    }
  }
  return denied;
}

// Puts them first in the topics of a reply to a commit or a deletion of offsets.
template <typename Topic, typename Reply>
void answer_denied(const std::vector<DeniedTopic<Topic>>& denied, std::vector<Reply>& replies) {
  if (denied.empty()) return;
  std::vector<Reply> rest = std::exchange(replies, {});
  for (const auto& [topic, error] : denied) {
    Reply& reply = replies.emplace_back(topic.name);
    if constexpr (requires { topic.topic_id; }) reply.topic_id = topic.topic_id;
    for (const auto& partition : topic.partitions)
      reply.partitions.push_back({partition.partition_index, error});
  }
  std::ranges::move(rest, std::back_inserter(replies));
}

}  // namespace millrace::broker
