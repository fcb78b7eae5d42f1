#pragma once

#include <cstddef>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "io/disk.h"

namespace millrace::io {

// Bytes that are passed on by reference, from memory or from a file.
using Payload = std::variant<SharedBytes, FileRange>;

inline size_t size_of(const Payload& payload) {
  const auto* range = std::get_if<FileRange>(&payload);
  return range != nullptr ? range->size : std::get<SharedBytes>(payload).size();
}

// What goes out on a stream: `bytes`, with each payload inserted before bytes[position].
struct Outgoing {
  struct Splice {
    size_t position;
    Payload payload;
  };

  Bytes bytes;
  std::vector<Splice> splices;  // In order of position.

  size_t size() const {
    size_t total = bytes.size();
    for (const Splice& splice : splices) total += size_of(splice.payload);
    return total;
  }
};

}  // namespace millrace::io
