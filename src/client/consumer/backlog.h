#pragma once

#include <list>
#include <memory>
#include <set>
#include <vector>

#include "client/consumer/options.h"
#include "client/consumer/parcel.h"
#include "records/cursor.h"

namespace millrace::client {

// What one fetch gave for one partition.
struct Fetched {
  struct Aborted {
    int64_t first_offset;
    ProducerId producer;
  };

  TopicPartition partition;
  SharedBytes frame;
  ByteView batches;  // In the frame. The last may be cut short.
  std::vector<Aborted> aborted;
};

// A partition's fetched bytes that the program has not been given. They are checked, decompressed and parsed
// only when a poll asks for them.
class Backlog {
 public:
  explicit Backlog(const ReadingRules& rules) : rules_(rules) {}

  // Gives the offset to fetch next. `fetched` was asked for at `from`, and is not empty.
  Result<int64_t> add(Fetched fetched, int64_t from);
  void clear();

  size_t fetches() const { return queue_.size(); }
  size_t bytes() const { return bytes_; }
  // Whether it stopped in the middle of a batch that it had to decompress.
  bool holds_expanded_batch() const { return open_ && open_->expanded; }
  // The next read decompresses it again.
  void drop_expanded_batch() {
    if (holds_expanded_batch()) open_.reset();
  }

  // Moves records at or after `position` into the parcel, and `position` past them and past whatever is not
  // for a reader. After an error, clear it.
  Result<> read(Parcel& parcel, Position& position);
  // The same, up to the end of the batch in which it stopped.
  Result<> read_open_batch(Parcel& parcel, Position& position);

 private:
  struct OpenBatch {
    records::BatchView header;
    std::shared_ptr<const Bytes> expanded;
    records::RecordCursor cursor;
  };

  bool is_for_reader(records::BatchView batch);
  Result<> open(records::BatchView batch, Parcel& parcel);
  Result<std::shared_ptr<const Bytes>> expand(records::BatchView batch);
  void pass(records::BatchView batch, Position& position);

  const ReadingRules& rules_;
  std::list<std::shared_ptr<const Fetched>> queue_;
  size_t bytes_ = 0;
  size_t last_expanded_size_ = 0;
  std::vector<records::Extent> header_fields_;

  // How far the first of the queue has been read.
  size_t read_bytes_ = 0;
  size_t aborts_begun_ = 0;
  std::set<ProducerId> aborting_;
  std::optional<OpenBatch> open_;
};

}  // namespace millrace::client
