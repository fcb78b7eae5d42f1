#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "metadata/image.h"
#include "metadata/records.h"

namespace millrace::controller {

// What one entry of the store may hold. Only single small records take a draft past it.
inline constexpr size_t kMaxEntryBytes = size_t{400} * 1024;
// A draft this large should take no further request, so that each has room for its largest form.
inline constexpr size_t kBatchBytes = size_t{128} * 1024;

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

  // For records that are few and small, or that were measured against room().
  void add(std::span<const metadata::Record> records);
  void add(const metadata::Record& record) { add(std::span(&record, 1)); }
  // Adds all or, with Errc::policy_violation, none.
  Result<> add_if_room(std::span<const metadata::Record> records);
  size_t room() const;

  // Whether a decision has left work for reconcile(), which resets this once it has done all.
  bool needs_reconcile() const { return needs_reconcile_; }
  void set_needs_reconcile(bool needed) { needs_reconcile_ = needed; }

  // Lines to log if the draft is committed.
  void warn(std::string_view subject, const std::vector<std::string>& warnings);
  void report(std::string event) { events_.push_back(std::move(event)); }

 private:
  metadata::Image image_;
  Bytes encoded_records_;
  bool needs_reconcile_ = false;
  std::vector<std::string> warnings_;
  std::vector<std::string> events_;
};

// The refusal of an item for which the draft is too full.
std::unexpected<Error> no_room();

}  // namespace millrace::controller
