#pragma once

#include <optional>
#include <vector>

#include "storage/cold_read.h"
#include "storage/inspector.h"
#include "storage/landmarks.h"
#include "storage/log_contents.h"
#include "storage/loop_storage.h"
#include "storage/pool_work.h"

namespace millrace::storage {

// Finds batches by offset and by time: on the loop where that needs no waiting, else on the pool.
class Reader {
 public:
  Reader(LoopStorage& storage, LogContents& contents, Landmarks& landmarks, PoolWork& pool,
         Inspector& inspector)
      : storage_(storage), contents_(contents), landmarks_(landmarks), pool_(pool), inspector_(inspector) {}

  Result<std::optional<Fetched>> try_read(const ReadRequest& request);
  io::Future<Result<Fetched>> read(const ReadRequest& request);
  io::Future<Result<Copy>> copy(CopyRequest request, Offset high_watermark);
  uint64_t bytes_between(Offset from, Offset limit) const;
  io::Future<Result<std::optional<TimedOffset>>> offset_for_time(int64_t timestamp, Offset limit);
  io::Future<Result<std::optional<TimedOffset>>> offset_of_max_timestamp(Offset limit);

 private:
  Result<> check_range(Offset from) const;
  bool finds_nothing(const ReadRequest& request) const;
  Boundary log_end() const { return {contents_.end_offset(), contents_.end_position()}; }

  // The last boundary of `segment` within `bound`, looking no earlier than `floor`. Nothing if it is cold.
  std::optional<Step> find(const Segment& segment, Boundary bound, uint64_t floor) const;
  std::optional<Boundary> find_start(const Segment& segment, Offset from) const;
  std::optional<Boundary> find_end(const Segment& segment, Boundary start, const ReadRequest& request) const;
  uint64_t estimate_position(Offset offset) const;
  std::optional<Fetched> read_cached(Segment& segment, const ReadRequest& request);

  // These are in reader_pool.cpp.
  io::Task<Result<Fetched>> read_records(ReadRequest request);
  io::Task<Result<Copy>> read_copy(CopyRequest request, Offset high_watermark);
  // From one segment. Finds out how far any damage in its way reaches.
  io::Task<Result<ColdRead::Found>> read_segment(ReadRequest request, size_t memory_bytes);
  void note_found(Segment& segment, ColdRead::Found& found);
  std::unexpected<Error> unreadable(const Segment& segment, const Hole& hole) const;

  // These are in reader_time.cpp.
  io::Task<> examine_segment(Offset base);
  // Without a timestamp, for the largest.
  io::Task<Result<std::optional<TimedOffset>>> search_after_pause(std::optional<int64_t> timestamp,
                                                                  Offset limit);
  TimeSearch search_in(const Segment& segment, int64_t timestamp) const;
  // Adds the first segment after the log's first that reaches `timestamp`.
  void add_later_search(std::vector<TimeSearch>& searches, int64_t timestamp) const;
  // The first answer that one of them has.
  io::Future<Result<std::optional<TimedOffset>>> run(std::vector<TimeSearch> searches, Offset limit);

  LoopStorage& storage_;
  LogContents& contents_;
  Landmarks& landmarks_;
  PoolWork& pool_;
  Inspector& inspector_;
  io::Scope scope_;
};

}  // namespace millrace::storage
