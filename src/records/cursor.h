#pragma once

#include <algorithm>
#include <vector>

#include "records/scan.h"

namespace millrace::records {

// Steps through uncompressed records that lie in one piece, and says where their fields are, counted from the
// start of that piece. It can stop after any record.
class RecordCursor {
 public:
  // A header of two bytes takes dozens in memory, so a record with more is refused.
  static constexpr size_t kMostHeaders = 1'000'000;

  // The records are the first `size` of `readable`. With skimming::kMargin bytes after them, the last is read
  // as fast as the rest.
  RecordCursor(ByteView readable, size_t size, int32_t count)
      : bytes_(readable.first(size)),
        skim_end_(std::min(size, readable.size() - std::min(readable.size(), skimming::kMargin))),
        count_(count) {}

  const uint8_t* data() const { return bytes_.data(); }
  bool done() const { return index_ >= count_; }

  // Replaces `headers` with the key and the value of each. After false, finish() says what is wrong.
  [[gnu::always_inline]] bool next(RecordLayout& record, std::vector<Extent>& headers) {
    headers.clear();
    size_t seen = 0;
    const auto keep = [&](Extent field) {
      if (seen == 0) record.key = field;
      if (seen == 1) record.value = field;
      if (seen >= 2 && headers.size() <= 2 * kMostHeaders) headers.push_back(field);
      ++seen;
    };
    size_t position = position_;
    RecordOutline outline;
    if (position >= skim_end_ || !skimming::skim(bytes_.data(), position, skim_end_, outline, keep) ||
        headers.size() > 2 * kMostHeaders) [[unlikely]] {
      return next_with_care(record, headers);
    }
    record.timestamp_delta = outline.timestamp_delta;
    record.offset_delta = outline.offset_delta;
    position_ = position;
    ++index_;
    return true;
  }

  // Succeeds when every record was sound, and nothing follows them.
  Result<> finish() const;

 private:
  bool next_with_care(RecordLayout& record, std::vector<Extent>& headers);

  ByteView bytes_;
  size_t skim_end_;
  size_t position_ = 0;
  int32_t index_ = 0;
  int32_t count_;
  std::optional<Error> error_;
};

}  // namespace millrace::records
