#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "io/future.h"

namespace millrace::metadata {

// Entries are numbered from 0, without gaps. LogIndex() is the point before the first.
using LogIndex = Id<int64_t, struct LogIndexTag>;
using ControllerEpoch = Id<int32_t, struct ControllerEpochTag>;

// A point in one history of the log. Position() is the start of every history.
struct Position {
  LogIndex index;
  uint64_t chain = 0;  // A hash of the entries up to and including this one.

  bool operator==(const Position&) const = default;
};

// Records that are committed together or not at all. Make one with next_entry().
struct Entry {
  LogIndex index;
  ControllerEpoch epoch;
  Bytes records;
  uint64_t chain = 0;

  bool operator==(const Entry&) const = default;

  Position position() const { return {index, chain}; }
};

Entry next_entry(Position last, ControllerEpoch epoch, Bytes records);
// Whether `entry` is intact and the very next in the history that leads to `last`, however it travelled.
bool follows(Position last, const Entry& entry);

// Records that rebuild the image as it was after entry `index`, whose chain it carries.
using Snapshot = Entry;

// The store does not hold the reader's position: it was wiped or rolled back, or is another cluster's.
// Apply nothing and claim nothing, but keep reading: a restore mends it.
inline constexpr Errc kDiverged = Errc::offset_out_of_range;

struct Claim {
  ControllerEpoch epoch;  // Not valid if the role was never claimed.
  BrokerId controller;    // Not valid after a restore: the role is free.

  bool operator==(const Claim&) const = default;
};

struct Tail {
  // Present when entries that the reader needs were trimmed: it must start again from here.
  std::optional<Snapshot> snapshot;
  std::vector<Entry> entries;
  Claim claim;
  // The slow backstop: false once the claimant has released the role or its session has ended.
  bool claimant_present = false;
};

// The ordered, durable log of a cluster's metadata. It never looks inside records. Call it from one
// loop only; calls take effect in order.
//
// A write that fails with Errc::not_controller, Errc::invalid_request or Errc::no_space changed nothing.
// After any other error it may or may not have been committed: repeat it, or read the tail, which first
// settles an append that is in doubt. A store that cannot be reached answers Errc::timed_out in bounded time.
class Store {
 public:
  virtual ~Store() = default;

  // What has been committed after `after`, or kDiverged. It holds this store's own writes, and all that
  // came before its claim; others' writes and claims may show late.
  virtual io::Future<Result<Tail>> tail(Position after) = 0;

  // Ready once the tail may differ from the last one read because of another process, or reachable() may
  // have changed; a shared store also says so every second, in case a notice was lost.
  virtual io::Future<io::Done> changed() = 0;
  virtual bool reachable() const = 0;

  // Takes the controller's role if `seen` is still the newest epoch, else Errc::not_controller. Writes
  // under older epochs fail from then on; the winner reads the tail again before it appends.
  // The new epoch is higher than that of any committed entry. After an unknown outcome the tail may name
  // the caller, who still has to claim again before it can write.
  virtual io::Future<Result<ControllerEpoch>> claim(BrokerId controller, ControllerEpoch seen) = 0;
  // Invites a successor: turns Tail::claimant_present off. Best effort, and no fence.
  virtual void release() = 0;

  // Durable on success. The entry must follow the last one (else Errc::invalid_request), except that
  // repeating the last entry exactly succeeds and changes nothing.
  virtual io::Future<Result<>> append(Entry entry) = 0;

  // Lets the store drop the entries that the snapshot covers. Fenced as append() is.
  virtual io::Future<Result<>> save_snapshot(Snapshot snapshot) = 0;
};

}  // namespace millrace::metadata
