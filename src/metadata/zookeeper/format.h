#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "metadata/store.h"

// The names and contents of the store's nodes, as docs/zookeeper.md lays them out.
namespace millrace::metadata::zookeeper {

inline constexpr const char* kHead = "/head";
inline constexpr const char* kController = "/controller";
inline constexpr const char* kLog = "/log";
inline constexpr const char* kParts = "/parts";
inline constexpr std::string_view kFencePrefix = "fence-";

// Leaves room in a multi for the operations that go with a part.
inline constexpr size_t kPartBytes = size_t{500} * 1024;
// How many entries, up to a snapshot, have their chains kept with it.
inline constexpr size_t kTrailLength = 16'384;

// Records that are stored in nodes of their own, under kParts.
struct Parts {
  enum class Kind : char { entry = 'e', snapshot = 's' };

  Kind kind = Kind::entry;
  Position position;
  uint32_t count = 0;
  uint32_t checksum = 0;

  static Parts of(Kind kind, const Entry& entry);

  // Depends on the contents, so a node of that name never needs to be written twice.
  std::string prefix() const;
  std::string path(uint32_t part) const;
  std::string trail_path() const;
};

// Not valid if the name is not a part's.
LogIndex index_of_part(std::string_view name);

struct Manifest {
  ControllerEpoch epoch;
  Parts parts;

  LogIndex index() const { return parts.position.index; }
};

struct Head {
  Position last;
  LogIndex first{0};                // The oldest entry that is kept.
  std::vector<Manifest> snapshots;  // At most two, the newest last.
};

struct ClaimNode {
  Claim claim;
  // Random. Unlike an epoch or a node's version, it is not given out again after a rollback.
  uint64_t token = 0;
};

struct EntryNode {
  Entry entry;  // Without its records if they are in parts.
  Parts parts;
};

// The chains of consecutive entries; the last is the snapshot's own.
using Trail = std::vector<uint64_t>;

std::string entry_path(LogIndex index);
std::string fence_path(uint64_t token);
std::string presence_path(uint64_t token);

Bytes encode(const Head& head);
Bytes encode(const ClaimNode& node);
Bytes encode(const EntryNode& node);
Bytes encode(const Trail& trail);

// Errc::corrupt_file, or Errc::unsupported for a newer format.
Result<Head> decode_head(ByteView bytes);
Result<ClaimNode> decode_claim(ByteView bytes);
Result<EntryNode> decode_entry(LogIndex index, ByteView bytes);
Result<Trail> decode_trail(ByteView bytes);

}  // namespace millrace::metadata::zookeeper
