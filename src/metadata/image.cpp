#include "metadata/image.h"

#include <algorithm>

#include "metadata/access.h"

namespace millrace::metadata {

std::strong_ordering MetricName::operator<=>(const MetricName& other) const {
  const auto fold = [](char c) { return c == '.' ? '_' : c; };
  return std::lexicographical_compare_three_way(text.begin(), text.end(), other.text.begin(),
                                                other.text.end(),
                                                [&](char a, char b) { return fold(a) <=> fold(b); });
}

std::shared_ptr<const Access> Image::no_access() { return std::make_shared<const Access>(); }

const Broker* Image::find_broker(BrokerId id) const {
  const auto found = brokers().find(id);
  return found != brokers().end() ? &found->second : nullptr;
}

bool Image::is_live(BrokerId id) const {
  const Broker* broker = find_broker(id);
  return broker != nullptr && !broker->fenced;
}

bool Image::is_eligible(BrokerId id) const {
  const Broker* broker = find_broker(id);
  return broker != nullptr && broker->eligible();
}

Duty Image::duty(BrokerId id) const {
  const auto found = duties().find(id);
  return found != duties().end() ? found->second : Duty::none;
}

size_t Image::staying_brokers() const {
  return static_cast<size_t>(
      std::ranges::count_if(brokers(), [&](const auto& entry) { return !is_draining(entry.first); }));
}

const Retirement* Image::find_retirement(BrokerId id) const {
  const auto found = retirements().find(id);
  return found != retirements().end() ? &found->second : nullptr;
}

const Configs& Image::broker_configs(BrokerId id) const {
  static const Configs kNone;
  const auto found = cluster_->configs.find(id);
  return found != cluster_->configs.end() ? found->second : kNone;
}

const Configs& Image::group_configs(std::string_view id) const {
  static const Configs kNone;
  const GroupPtr* found = groups_.find(id);
  return found != nullptr ? (*found)->configs : kNone;
}

std::vector<TopicChange> changed_topics(const Image& before, const Image& after) {
  std::vector<TopicChange> changes;
  Image::Topics::compare(before.topics(), after.topics(), [&](const TopicPtr* was, const TopicPtr* is) {
    if (was != nullptr && is != nullptr && (*was)->id == (*is)->id) {
      changes.push_back({*was, *is});
      return;
    }
    if (was != nullptr) changes.push_back({*was, nullptr});
    if (is != nullptr) changes.push_back({nullptr, *is});
  });
  return changes;
}

}  // namespace millrace::metadata
