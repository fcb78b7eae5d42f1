#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/result.h"
#include "records/compression.h"

// A record is its size, then: attributes, timestamp delta, offset delta, key, value, header count,
// and a key and a value for each header. Keys and values follow their size, which is -1 for null.
namespace millrace::records {

// Where a key or a value lies, counted from the record's attributes.
struct Extent {
  size_t position = 0;
  int32_t size = -1;
};

struct RecordLayout {
  int64_t timestamp_delta = 0;
  int32_t offset_delta = 0;
  Extent key;
  Extent value;
  int32_t header_count = 0;
};

// The careful parser: checks every byte, names what is wrong, and follows a record across the pieces
// of a decompressor. The first failure sticks, and later reads return nothing of use.
class RecordStream {
 public:
  RecordStream(Codec codec, ByteView body, size_t limit = kMaxDecompressedSize)
      : source_(codec, body, limit) {}

  // The size that starts a record.
  size_t read_size();
  // The rest of the record, without holding it. Appends each header's key and value to `headers`.
  RecordLayout read_fields(size_t size, std::vector<Extent>* headers = nullptr);
  // The next bytes in one piece, gathered in `scratch` if need be. They last until the next read.
  ByteView read_bytes(size_t size, Bytes& scratch);
  // Hands the next bytes to `take`, a piece at a time.
  template <typename Take>
  void pass(size_t size, Take take) {
    while (size > 0 && !failed() && require_more()) {
      const ByteView part = piece_.first(std::min(size, piece_.size()));
      take(part);
      consume(part.size());
      size -= part.size();
    }
  }
  uint8_t read_byte();
  int64_t read_varint(int bits);
  // Succeeds when nothing follows the `count` records that were read.
  Result<> finish(int32_t count);

  // What can be read without decompressing more, and a way to pass over some of it.
  ByteView buffered() const { return piece_; }
  void consume(size_t size) {
    piece_ = piece_.subspan(size);
    position_ += size;
  }

  // How many bytes of records were read.
  size_t position() const { return position_; }

  // `problem` is a static string.
  void reject(const char* problem);
  bool failed() const { return problem_ != nullptr; }
  // The failure, blamed on the record at `index`.
  std::unexpected<Error> failure(int32_t index) const;

 private:
  bool refill();
  bool require_more();
  Extent skip_field(size_t start, size_t end);

  Decompressor source_;
  ByteView piece_;
  size_t position_ = 0;
  const char* problem_ = nullptr;
  std::optional<Error> source_error_;
};

}  // namespace millrace::records
