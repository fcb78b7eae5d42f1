#include "coordinators/groups/consumer/subscriptions.h"

#include "base/bytes.h"
#include "base/crc32c.h"
#include "metadata/authorizer.h"

namespace millrace::coordinators {
namespace {

// An id is random, and an odd factor keeps every size apart.
uint64_t hash_of(const metadata::Topic& topic) {
  const uint8_t* id = topic.id.bytes.data();
  return ((load_big_endian<uint64_t>(id) ^ load_big_endian<uint64_t>(id + 8)) | 1) * topic.partitions.size();
}

}  // namespace

Subscriptions::Handle Subscriptions::acquire(Subscription subscription) {
  const auto handle = distinct_.try_emplace(std::move(subscription)).first;
  auto& [wanted, resolved] = *handle;
  if (resolved.members++ > 0) return handle;
  if (wanted.inherited) ++without_viewer_;
  // An expression was checked when it came, so it fails here only if RE2 has changed since.
  if (!wanted.pattern.empty()) resolved.matches = catalog_.match(wanted.pattern).value_or(nullptr);
  resolve(wanted, resolved);
  return handle;
}

void Subscriptions::release(Handle handle) {
  if (--handle->second.members > 0) return;
  hash_ -= handle->second.hash;
  if (handle->first.inherited) --without_viewer_;
  distinct_.erase(handle);
}

void Subscriptions::refresh() {
  if (std::exchange(version_, catalog_.version()) == catalog_.version()) return;
  for (auto& [subscription, resolved] : distinct_) resolve(subscription, resolved);
}

std::vector<std::string_view> Subscriptions::visible_matches(const Subscription& subscription,
                                                             const std::set<std::string>& matches) const {
  std::vector<std::string_view> names(matches.begin(), matches.end());
  if (!catalog_.config().authorizer) return names;
  const metadata::Image& image = catalog_.image();
  const Viewer& viewer = subscription.viewer;
  const metadata::Authorizer authorizer(*image.access(), catalog_.config(), viewer.principal, viewer.host);
  std::erase_if(names, [&](std::string_view name) {
    if (!subscription.inherited)
      return !authorizer.decide(security::ResourceType::topic, name, security::Operation::describe).allowed;
    const metadata::Topic* topic = image.find_topic(name);
    return topic == nullptr || !subscription.inherited->contains(topic->id);
  });
  return names;
}

void Subscriptions::resolve(const Subscription& subscription, Resolved& resolved) {
  hash_ -= std::exchange(resolved.hash, 0);
  resolved.topics.clear();
  const auto add = [&](std::string_view name) {
    const metadata::Topic* topic = catalog_.image().find_topic(name);
    if (topic == nullptr) return;
    resolved.topics.push_back(topic->id);
    resolved.hash += hash_of(*topic);
  };
  std::ranges::for_each(subscription.names, add);
  if (resolved.matches) std::ranges::for_each(visible_matches(subscription, *resolved.matches), add);
  make_set(resolved.topics);
  // Or a topic that passed from one viewer to another would leave the sum as it was.
  if (const auto& [principal, host] = subscription.viewer; !principal.empty())
    resolved.hash *= crc32c(as_bytes(host), crc32c(as_bytes(principal))) | 1;
  hash_ += resolved.hash;
}

bool Subscriptions::includes(const std::string& topic) const {
  return std::ranges::any_of(distinct_, [&](const auto& entry) {
    const auto& [subscription, resolved] = entry;
    return std::ranges::binary_search(subscription.names, topic) ||
           (resolved.matches && resolved.matches->contains(topic));
  });
}

std::vector<AssignmentProblem::Topic> Subscriptions::list_topics() {
  refresh();
  std::map<std::string_view, AssignmentProblem::Topic> by_name;
  size_t number = 0;
  for (auto& [subscription, resolved] : distinct_) {
    resolved.number = number++;
    for (const TopicId& id : resolved.topics) {
      const metadata::Topic& topic = *catalog_.image().find_topic(id);
      by_name.try_emplace(topic.name, id, static_cast<int32_t>(topic.partitions.size()))
          .first->second.subscriptions.push_back(resolved.number);
    }
  }
  std::vector<AssignmentProblem::Topic> topics;
  topics.reserve(by_name.size());
  for (auto& [name, topic] : by_name) topics.push_back(std::move(topic));
  return topics;
}

}  // namespace millrace::coordinators
