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

// Records that are committed together or not at all.
struct Entry {
  LogIndex index;
  ControllerEpoch epoch;
  Bytes records;

  bool operator==(const Entry&) const = default;
};

// Records that rebuild the image as it was after entry `index`.
using Snapshot = Entry;

struct Claim {
  ControllerEpoch epoch;  // Not valid if the role was never claimed.
  BrokerId controller;

  bool operator==(const Claim&) const = default;
};

struct Tail {
  // Present when entries that the reader needs were trimmed: it must start again from here.
  std::optional<Snapshot> snapshot;
  std::vector<Entry> entries;
  Claim claim;
};

// The ordered, durable log of a cluster's metadata. It never looks inside records. Call it from one
// loop only; calls take effect in order.
//
// A write that fails with Errc::not_controller, Errc::invalid_request or Errc::no_space changed nothing.
// After any other error it may or may not have been committed.
class Store {
 public:
  virtual ~Store() = default;

  // What has been committed after entry `after`. Errc::offset_out_of_range if the log ends before that
  // entry, which means that the store has lost data.
  virtual io::Future<Result<Tail>> tail(LogIndex after) = 0;

  // Takes the controller's role if `seen` is still the newest epoch, else Errc::not_controller. Writes
  // under older epochs fail from then on; the winner reads the tail again before it appends.
  // The new epoch is higher than that of any committed entry.
  virtual io::Future<Result<ControllerEpoch>> claim(BrokerId controller, ControllerEpoch seen) = 0;

  // Durable on success. The index must follow the last entry's (else Errc::invalid_request), except that
  // repeating the last entry exactly succeeds and changes nothing.
  virtual io::Future<Result<>> append(Entry entry) = 0;

  // Lets the store drop the entries that the snapshot covers. Fenced as append() is.
  virtual io::Future<Result<>> save_snapshot(Snapshot snapshot) = 0;
};

}  // namespace millrace::metadata
