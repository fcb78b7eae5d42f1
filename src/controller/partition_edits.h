#pragma once

#include <cstddef>
#include <map>

#include "controller/draft.h"
#include "controller/policy.h"

namespace millrace::controller {

// Gathers changes to partitions and adds them to the draft together, so that each topic is copied once.
// The draft must not change meanwhile.
class PartitionEdits {
 public:
  PartitionEdits(Draft& draft, const config::BrokerConfig& config);

  // The draft's, without these edits.
  const metadata::Image& image() const { return draft_.image(); }
  const Policy& policy(const metadata::Topic& topic);
  // With these edits. The partition must exist.
  const metadata::Partition& current(const metadata::Topic& topic, int32_t index) const;

  enum class IfSame { skip, raise_epoch };
  // Settles `next` and raises its epochs. False, and no change, if the draft has no room for it.
  [[nodiscard]] bool put(const metadata::Topic& topic, int32_t index, metadata::Partition next,
                         IfSame if_same = IfSame::skip);

  void warn_unclean(const metadata::Topic& topic, int32_t index);

  // Ends the edits. Pointers into the image do not survive it.
  void finish();

 private:
  Draft& draft_;
  Policies policies_;
  TopicId policy_topic_;
  Policy policy_;
  std::map<PartitionId, metadata::Partition> changed_;
  TopicId last_topic_;
  size_t bytes_ = 0;
  size_t elected_ = 0;
  size_t leaderless_ = 0;
};

// Calls `visit(topic, index, partition)` until it returns false, and says whether it never did.
template <typename Visit>
bool each_partition(const metadata::Image& image, Visit visit) {
  for (const metadata::TopicPtr& topic : image.topics()) {
    int32_t index = 0;
    for (const metadata::Partition& partition : topic->partitions) {
      if (!visit(*topic, index++, partition)) return false;
    }
  }
  return true;
}

}  // namespace millrace::controller
