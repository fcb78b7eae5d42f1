#include "cli/pipes/line_splitter.h"

#include <algorithm>

namespace millrace::cli {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

}  // namespace

void LineSplitter::feed(std::string_view piece) {
  held_.erase(0, start_);
  searched_ -= std::exchange(start_, 0);
  held_ += piece;
}

std::optional<std::string_view> LineSplitter::cut() {
  const size_t width = rules_.delimiter.size();
  const size_t end = std::min(held_.find(rules_.delimiter, searched_), held_.size());
  const std::string_view line = std::string_view(held_).substr(start_, end - start_);
  // One that can no longer be short enough is given as it is, to be refused.
  const bool hopeless = line.size() > rules_.longest + kUtf8Mark.size() + width;
  if (end == held_.size() && (line.empty() || !(ended_ || hopeless))) {
    searched_ = end - std::min(line.size(), width - 1);
    return std::nullopt;
  }
  start_ = searched_ = std::min(end + width, held_.size());
  return line;
}

Result<std::optional<std::string_view>> LineSplitter::next() {
  while (std::optional<std::string_view> line = cut()) {
    ++number_;
    if (!rules_.exact && number_ == 1) {
      if (line->starts_with("\xff\xfe") || line->starts_with("\xfe\xff")) {
        return fail(Errc::malformed, "the input is UTF-16: convert it with iconv -f UTF-16 -t UTF-8");
      }
      if (line->starts_with(kUtf8Mark)) line->remove_prefix(kUtf8Mark.size());
    }
    if (!rules_.exact && rules_.delimiter == "\n" && line->ends_with('\r')) line->remove_suffix(1);
    if (!rules_.exact && rules_.delimiter == "\n" && number_ == 1 && line->contains('\r') &&
        !held_.contains('\n')) {
      return fail(Errc::malformed, R"(it has carriage returns but no newline: give -D '\r', or --exact)");
    }
    if (line->size() > rules_.longest) {
      return fail(Errc::batch_too_large, "it is longer than {} bytes", rules_.longest);
    }
    if (rules_.exact || !line->empty()) return line;
    ++empty_lines_;
  }
  return std::nullopt;
}

}  // namespace millrace::cli
