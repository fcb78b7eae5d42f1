#include "cli/pipes/record_writer.h"

#include <algorithm>

#include "cli/kit/stop.h"
#include "cli/pipes/record_json.h"
#include "io/real/standard_streams.h"

namespace millrace::cli {
namespace {

constexpr size_t kFlushBytes = 64 * 1024;
// After Ctrl-C, how long a reader that has stalled is given to take the rest of a record.
constexpr io::Millis kPatience(500);

}  // namespace

size_t RecordWriter::write(RecordList records) {
  size_t written = 0;
  while (written < records.size() && !trouble_ && !kit::stop_requested()) {
    while (written + ends_.size() < records.size() && text_.size() < kFlushBytes && !trouble_) {
      append(*records[written + ends_.size()]);
    }
    written += flush();
  }
  return written;
}

void RecordWriter::append(const ConsumedRecord& record) {
  if (!format_) {
    append_json_record(text_, record);
  } else if (const Result<> appended = format_->append(text_, record); !appended) {
    trouble_ = appended.error();
    return;
  }
  ends_.push_back(text_.size());
}

size_t RecordWriter::flush() {
  size_t done = 0;
  for (size_t goal = ends_.empty() ? 0 : ends_.back(); done < goal;) {
    const bool stopping = kit::stop_requested();
    if (stopping) goal = done == 0 ? 0 : *std::ranges::lower_bound(ends_, done);
    if (done == goal) break;
    const Result<size_t> taken =
        io::write_output(std::string_view(text_).substr(done, goal - done), kPatience);
    if (!taken) trouble_ = taken.error();
    if (!taken || (stopping && *taken == 0)) break;
    done += *taken;
  }
  const auto whole = static_cast<size_t>(std::ranges::upper_bound(ends_, done) - ends_.begin());
  text_.clear();
  ends_.clear();
  return whole;
}

}  // namespace millrace::cli
