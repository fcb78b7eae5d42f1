#include "storage/compaction/key_map.h"

#include <algorithm>
#include <utility>

namespace millrace::storage {
namespace {

// While the table grows, the old one is there too. Large steps leave most of the memory to the last.
constexpr size_t kGrowth = 8;
constexpr size_t kFewestSlots = 2;
constexpr size_t kSmallTable = 64;

// Four fifths. One slot is always free, which ends every search.
size_t capacity_of(size_t slots) { return slots * 4 / 5; }

}  // namespace

KeyMap::KeyMap(size_t max_bytes, uint64_t most_keys) {
  const size_t affordable = max_bytes / sizeof(Slot) * kGrowth / (kGrowth + 1);
  const size_t keys = std::min<uint64_t>(most_keys, affordable);
  most_slots_ = std::max(kFewestSlots, std::min(affordable, keys + keys / 4 + kFewestSlots));
}

bool KeyMap::put(const records::KeyDigest& key, Offset offset) {
  if (slots_.empty()) grow();
  size_t place = place_of(key);
  if (!slots_[place].offset.valid()) {
    if (keys_ == capacity_of(slots_.size())) {
      if (!grow()) return false;
      place = place_of(key);
    }
    ++keys_;
  }
  slots_[place] = {key, offset};
  return true;
}

Offset KeyMap::newest(const records::KeyDigest& key) const {
  return slots_.empty() ? Offset() : slots_[place_of(key)].offset;
}

void KeyMap::release() {
  slots_ = std::vector<Slot>();
  keys_ = 0;
}

size_t KeyMap::place_of(const records::KeyDigest& key) const {
  size_t place = key[0] % slots_.size();
  while (slots_[place].offset.valid() && slots_[place].key != key) {
    if (++place == slots_.size()) place = 0;
  }
  return place;
}

bool KeyMap::grow() {
  if (slots_.size() == most_slots_) return false;
  size_t size = most_slots_;
  while (size / kGrowth > std::max(slots_.size(), kSmallTable)) size /= kGrowth;
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(size));
  for (const Slot& slot : old) {
    if (slot.offset.valid()) slots_[place_of(slot.key)] = slot;
  }
  return true;
}

}  // namespace millrace::storage
