#include "base/spare.h"

#include <mutex>
#include <set>

namespace millrace {
namespace {

struct Slots {
  std::mutex mutex;
  std::set<SpareSlot*> all;
};

// Never destroyed, since a thread may end after the statics have gone.
Slots& slots() {
  static auto* const instance = new Slots;
  return *instance;
}

}  // namespace

SpareSlot::SpareSlot() {
  const std::scoped_lock lock(slots().mutex);
  slots().all.insert(this);
}

SpareSlot::~SpareSlot() {
  const std::scoped_lock lock(slots().mutex);
  slots().all.erase(this);
  put(nullptr);
}

void release_spares() {
  const std::scoped_lock lock(slots().mutex);
  for (SpareSlot* slot : slots().all) slot->put(nullptr);
}

}  // namespace millrace
