#include "records/cursor.h"

namespace millrace::records {

bool RecordCursor::next_with_care(RecordLayout& record, std::vector<Extent>& headers) {
  headers.clear();
  RecordStream stream(Codec::none, bytes_.subspan(position_));
  const size_t size = stream.read_size();
  const size_t start = position_ + stream.position();
  record = stream.read_fields(size);
  if (static_cast<size_t>(record.header_count) > kMostHeaders) stream.reject("it has too many headers");
  if (stream.failed()) {
    error_ = stream.failure(index_).error();
    return false;
  }
  if (record.header_count > 0) RecordStream(Codec::none, bytes_.subspan(start)).read_fields(size, &headers);
  record.key.position += start;
  record.value.position += start;
  for (Extent& field : headers) field.position += start;
  position_ = start + size;
  ++index_;
  return true;
}

Result<> RecordCursor::finish() const {
  if (error_) return fail(*error_);
  if (count_ >= 0 && position_ == bytes_.size()) return {};
  return RecordStream(Codec::none, bytes_.subspan(position_)).finish(count_);
}

}  // namespace millrace::records
