#pragma once

#include <memory>
#include <vector>

#include <millrace/consumer.h>

namespace millrace::client {

// The records of one poll as they are gathered, and the buffers that they point into.
class Parcel {
 public:
  explicit Parcel(size_t max_records) : room_(max_records) {}

  bool empty() const { return !contents_ || contents_->records.empty(); }
  bool has_room() const { return room_ > 0; }
  // Whether to decompress another batch for it. One batch may take it past its size.
  bool wants_batch() const { return has_room() && (empty() || expanded_ < kMostExpanded); }

  // Call it before adding records that point into `buffer`.
  void keep(std::shared_ptr<const void> buffer);
  void count_expanded(size_t bytes) { expanded_ += bytes; }

  void add(const ConsumedRecord& record) {
    contents_->records.push_back(record);
    if (room_ > 0) --room_;
  }

  // Room for one record's headers, which stays where it is.
  std::span<Header> make_headers(size_t count);

  Records seal() &&;

 private:
  static constexpr size_t kMostExpanded = size_t{4} << 20;

  struct Contents {
    std::vector<ConsumedRecord> records;
    std::vector<std::vector<Header>> header_blocks;
    std::vector<std::shared_ptr<const void>> buffers;
  };

  size_t room_;
  size_t expanded_ = 0;
  size_t header_bytes_ = 0;
  std::shared_ptr<Contents> contents_;
};

}  // namespace millrace::client
