#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "metadata/image.h"
#include "metadata/records.h"

namespace millrace::controller {

// Decisions that are not committed yet: their records, and the image that those lead to. Each request
// is checked against the draft, so it sees the ones before it in the same batch.
class Draft {
 public:
  explicit Draft(metadata::Image committed) : image_(std::move(committed)) {}

  // Pointers into the image do not survive add().
  const metadata::Image& image() const { return image_; }
  const Bytes& encoded_records() const { return encoded_records_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  const std::vector<std::string>& events() const { return events_; }

  void add(std::span<const metadata::Record> records);
  void add(const metadata::Record& record) { add(std::span(&record, 1)); }

  // Lines to log if the draft is committed.
  void warn(std::string_view subject, const std::vector<std::string>& warnings);
  void report(std::string event) { events_.push_back(std::move(event)); }

 private:
  metadata::Image image_;
  Bytes encoded_records_;
  std::vector<std::string> warnings_;
  std::vector<std::string> events_;
};

}  // namespace millrace::controller
