#pragma once

#include "cli/pipes/record_format.h"
#include "cli/pipes/topic_reader.h"

namespace millrace::cli {

// Writes records to standard output, and knows which of them have left whole.
class RecordWriter {
 public:
  // JSON if there is no format.
  explicit RecordWriter(std::optional<RecordFormat> format) : format_(std::move(format)) {}

  // Gives how many were written. That is all of them, unless there is trouble() or a stop was requested.
  size_t write(RecordList records);

  // Errc::connection_closed if the reader has gone.
  const std::optional<Error>& trouble() const { return trouble_; }

 private:
  void append(const ConsumedRecord& record);
  size_t flush();

  const std::optional<RecordFormat> format_;
  std::string text_;
  std::vector<size_t> ends_;  // Of each record in `text_`.
  std::optional<Error> trouble_;
};

}  // namespace millrace::cli
