#include "controller/draft.h"

#include "base/check.h"
#include "metadata/image_builder.h"

namespace millrace::controller {

void Draft::add(std::span<const metadata::Record> records) {
  auto next = metadata::apply_records(image_, records);
  // Such a record would make the log unreadable; deciding it is a bug.
  MILLRACE_CHECK(next.has_value());
  image_ = std::move(*next);
  metadata::encode_records(records, encoded_records_);
}

void Draft::warn(std::string_view subject, const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) warnings_.push_back(fmt::format("{}: {}", subject, warning));
}

}  // namespace millrace::controller
