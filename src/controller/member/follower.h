#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "controller/member/signal.h"
#include "metadata/store.h"
#include "metadata/view.h"

namespace millrace::controller {

// One broker's place in the metadata log, and what it knows of the controller's claim. Entries come from
// the store, from the controller's heartbeat replies, or from this broker's own commits. On the control loop.
class Follower {
 public:
  // A store that is `shared` has other writers.
  Follower(metadata::Store& store, metadata::View cached, bool shared)
      : store_(store), shared_(shared), view_(std::move(cached)) {}

  const metadata::View& view() const { return view_; }
  const metadata::Image& image() const { return *view_.image; }
  metadata::LogIndex index() const { return view_.position.index; }
  const metadata::Claim& claim() const { return claim_; }
  bool claimant_present() const { return claimant_present_; }

  // The last read of the store worked, and it still seems to be there.
  bool reads_store() const { return read_ok_ && store_.reachable(); }
  // The store lacks entries that were applied here.
  bool diverged() const { return diverged_; }
  // Set once the log holds something that this broker cannot apply.
  const std::optional<Error>& defect() const { return defect_; }
  // Notified whenever any of the above may have changed.
  Signal& changes() { return changes_; }

  io::Task<Result<>> read_store();
  // Reads the store whenever it changes. Never returns.
  io::Task<> follow();

  // Committed entries that another broker sent.
  void accept(const metadata::Tail& shipped);
  // An entry that this broker committed, with the image that it leads to.
  void commit(metadata::Entry entry, const metadata::Image& image);
  // Another broker's word, which counts only while the store cannot be read.
  void hear_of(metadata::Claim claim);

  // The next entries, as many as suit one reply. None if `position` is not among the recent ones.
  std::vector<metadata::Entry> entries_after(metadata::Position position) const;
  // Whether the recent entries show that `position` is of another history.
  bool contradicts(metadata::Position position) const;
  // The size of the entries since the last snapshot, as far as is known here.
  size_t bytes_since_snapshot() const { return bytes_since_snapshot_; }
  size_t snapshot_bytes() const { return snapshot_bytes_; }
  void note_snapshot(size_t bytes);

 private:
  Result<> apply(const metadata::Tail& tail);
  void remember(metadata::Entry entry);
  void note_read(const Result<>& outcome);

  metadata::Store& store_;
  const bool shared_;
  metadata::View view_;
  metadata::Claim claim_;
  bool claimant_present_ = true;
  bool read_ok_ = false;
  bool diverged_ = false;
  std::optional<Errc> logged_outage_;
  std::optional<Error> defect_;
  std::deque<metadata::Entry> recent_;  // Without gaps, up to the view.
  size_t recent_bytes_ = 0;
  size_t bytes_since_snapshot_ = 0;
  size_t snapshot_bytes_ = 0;
  Signal changes_;
};

}  // namespace millrace::controller
