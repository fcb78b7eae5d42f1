#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "metadata/store.h"

// The bytes of the embedded store's log, as docs/metadata.md lays them out.
namespace millrace::metadata::embedded {

enum class FrameKind : uint8_t { entry = 0, snapshot = 1 };

struct LogContents {
  BrokerId node;
  std::optional<Snapshot> snapshot;
  std::vector<Entry> entries;
  size_t intact_bytes = 0;  // What follows is the remains of an interrupted append.

  // Null in a log that was never written.
  const Entry* last() const { return !entries.empty() ? &entries.back() : snapshot ? &*snapshot : nullptr; }
};

Bytes log_header(BrokerId node);
void append_frame(Bytes& out, FrameKind kind, const Entry& entry);

// Errc::corrupt_file for damage that one interrupted append cannot explain; Errc::unsupported for a
// newer format.
Result<LogContents> parse_log(ByteView bytes);

}  // namespace millrace::metadata::embedded
