#include "controller/draft.h"

#include <algorithm>

#include "base/check.h"
#include "metadata/image_builder.h"

namespace millrace::controller {

namespace {

void advance(metadata::Image& image, std::span<const metadata::Record> records) {
  auto next = metadata::apply_records(image, records);
  // Such a record would make the log unreadable; deciding it is a bug.
  MILLRACE_CHECK(next.has_value());
  image = std::move(*next);
}

}  // namespace

std::unexpected<Error> no_room() {
  return fail(Errc::policy_violation,
              "With this item the request changes more than {} KiB of metadata: send it in a smaller one.",
              (kMaxEntryBytes - kBatchBytes) / 1024);
}

void Draft::add(std::span<const metadata::Record> records) {
  advance(image_, records);
  metadata::encode_records(records, encoded_records_);
}

Result<> Draft::add_if_room(std::span<const metadata::Record> records) {
  Bytes encoded;
  metadata::encode_records(records, encoded);
  if (encoded.size() > room()) return no_room();
  advance(image_, records);
  encoded_records_.insert(encoded_records_.end(), encoded.begin(), encoded.end());
  return {};
}

size_t Draft::room() const { return kMaxEntryBytes - std::min(encoded_records_.size(), kMaxEntryBytes); }

void Draft::warn(std::string_view subject, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) warnings_.push_back(fmt::format("{}: {}", subject, warning));
}

}  // namespace millrace::controller
