#pragma once

#include <deque>
#include <memory>

#include "client/outcome.h"
#include "records/batch.h"

namespace millrace::migrate {

// Where a log stands.
struct Span {
  int64_t start = -1;
  int64_t end = -1;
};

// What one ImportBatches entry stores.
struct Chunk {
  std::shared_ptr<const void> claim;  // On the memory that `batches` lie in.
  SharedBytes batches;
  int64_t expected_end = 0;
  Span after;
  int64_t records = 0;
  LeaderEpoch highest_epoch;
  ProducerId highest_producer;
};

// How far one partition has been read and stored. A plain state machine. Each error says why the copy cannot
// go on.
//
// The target keeps no trace of the source's leader epochs. So a copy that is taken up again first checks that
// its last batch, the anchor, is still the source's. From then on the source checks each fetch by its epoch.
class Track {
 public:
  enum class Step {
    probe,   // The target is to say where the copy stands,
    anchor,  // and then to show the batch that ends it.
    copy,
  };

  Step step() const { return step_; }
  // Changes whenever answers to earlier requests no longer apply.
  uint64_t version() const { return version_; }
  // What the target last confirmed.
  Span copied() const { return copied_; }
  std::optional<int64_t> behind() const;
  // Whether the source has shown that it goes on from where the copy ends.
  bool is_anchored() const { return is_anchored_; }

  // Drops all that was read and not stored.
  void doubt();
  void stands_at(Span copy);
  void ends_with(records::BatchView last);

  int64_t fetch_offset() const { return overlaps() ? next_ - 1 : next_; }
  LeaderEpoch last_epoch() const { return last_epoch_; }
  // Takes the source's answer, whose end is its high watermark. True if it held a whole batch.
  client::Outcome<bool> take(const SharedBytes& fetched, Span source, bool compacts,
                             std::shared_ptr<const void> claim);
  // The fetch was out of range. Gives the offsets that are lost to a copy that had begun.
  client::Outcome<int64_t> skip_to(int64_t source_start);

  // Null if nothing waits.
  const Chunk* oldest() const { return chunks_.empty() ? nullptr : &chunks_.front(); }
  void stored(Span copy);

 private:
  // A source that seems shorter than the copy is asked for the copy's end: only that tells a truncation from
  // a high watermark that lags.
  bool overlaps() const { return anchor_ && (source_end_ < 0 || source_end_ >= next_); }
  client::Outcome<> check_anchor(records::BatchView first, bool compacts) const;

  Step step_ = Step::probe;
  uint64_t version_ = 0;
  bool is_anchored_ = false;
  Span copied_;
  Span expected_;     // Once every chunk is stored.
  int64_t next_ = 0;  // Above that end only if the source starts there.
  int64_t source_end_ = -1;
  int64_t source_start_ = -1;
  LeaderEpoch last_epoch_;
  std::optional<Bytes> anchor_;  // Its header.
  std::deque<Chunk> chunks_;
};

// For a source that lacks what was copied from it below `offset`.
std::unexpected<ClientError> truncation(int64_t offset);

}  // namespace millrace::migrate
