#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/bytes.h"
#include "base/result.h"
#include "records/codec.h"

// Any thread. Each thread keeps the libraries' contexts from one call to the next.
namespace millrace::records {

namespace codecs {
class Decoder;
class Encoder;
}  // namespace codecs

// No batch could hold more records than this without compression.
inline constexpr size_t kMaxDecompressedSize = INT32_MAX;

// Expands `input` a piece at a time. Memory does not follow the expansion: gzip and lz4 need their
// block, and zstd its window of at most 128 MiB. Snappy cannot stream within a block, but expands
// at most 22 times. Uncompressed input is handed back as one piece, with no allocation.
class Decompressor {
 public:
  // `input` must outlive this. Expanding past `limit` is the error batch_too_large.
  Decompressor(Codec codec, ByteView input, size_t limit = kMaxDecompressedSize);
  ~Decompressor();

  // The next piece, which lasts until the next call. Empty at the end. Not to be called after an error.
  Result<ByteView> next();

 private:
  Codec codec_;
  ByteView plain_;
  std::unique_ptr<codecs::Decoder> decoder_;
  size_t limit_;
  size_t produced_ = 0;
};

// Compresses what it is given in parts of any size, and holds only the output. `codec` is a known one.
class Compressor {
 public:
  explicit Compressor(Codec codec);
  ~Compressor();

  void write(ByteView part);
  // Call it once, last.
  Bytes finish();

 private:
  Bytes out_;
  Bytes piece_;
  std::unique_ptr<codecs::Encoder> encoder_;
};

// The most that a Decompressor will get out of `input`, found without decompressing it.
size_t decompressed_size_bound(Codec codec, ByteView input);

// The most that it will hold meanwhile, beyond a piece.
size_t decompression_memory(Codec codec, ByteView input);

// In the forms that every client reads: snappy with xerial framing, lz4 with independent blocks.
Bytes compress(Codec codec, ByteView input);

// Compresses all that `source` yields, and gives up with batch_too_large once that passes `limit`.
Result<Bytes> compress(Codec codec, Decompressor& source, size_t limit);

}  // namespace millrace::records
