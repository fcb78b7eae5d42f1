#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/ids.h"
#include "records/filter.h"

namespace millrace::storage {

// The newest offset of each key. It starts small, and stays within `max_bytes` even while it grows, except
// that it always takes one key.
class KeyMap {
 public:
  KeyMap(size_t max_bytes, uint64_t most_keys);

  // False, and no change, if the key is new and there is no room. Offsets rise.
  bool put(const records::KeyDigest& key, Offset offset);
  // Not valid for a key that is not there.
  Offset newest(const records::KeyDigest& key) const;

  bool empty() const { return keys_ == 0; }
  size_t size_bytes() const { return slots_.size() * sizeof(Slot); }
  void release();

 private:
  struct Slot {
    records::KeyDigest key{};
    Offset offset;  // Not valid in a free slot.
  };

  // The key's slot, or the free one that it would take.
  size_t place_of(const records::KeyDigest& key) const;
  bool grow();

  size_t most_slots_;
  size_t keys_ = 0;
  std::vector<Slot> slots_;
};

}  // namespace millrace::storage
