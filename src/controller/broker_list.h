#pragma once

#include <algorithm>
#include <vector>

#include "base/ids.h"

// Short ordered lists of brokers, used as sets.
namespace millrace::controller {

using Replicas = std::vector<BrokerId>;

inline bool contains(const Replicas& list, BrokerId id) {
  return std::find(list.begin(), list.end(), id) != list.end();
}

inline Replicas without(Replicas list, const Replicas& unwanted) {
  std::erase_if(list, [&](BrokerId id) { return contains(unwanted, id); });
  return list;
}

inline Replicas joined(Replicas list, const Replicas& more) {
  for (const BrokerId id : more) {
    if (!contains(list, id)) list.push_back(id);
  }
  return list;
}

}  // namespace millrace::controller
