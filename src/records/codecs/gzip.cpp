#define ZLIB_CONST
#include <zlib.h>

#include "base/check.h"
#include "records/codecs/streams.h"

namespace millrace::records::codecs {
namespace {

constexpr int kGzipWindowBits = 16 + MAX_WBITS;  // The 16 selects gzip's wrapper.
constexpr int kMemoryLevel = 8;                  // zlib's default.
constexpr size_t kGreatestExpansion = 1032;      // 258 bytes from two bits.

struct Inflater {
  Inflater() { MILLRACE_CHECK(inflateInit2(&stream, kGzipWindowBits) == Z_OK); }
  ~Inflater() { inflateEnd(&stream); }

  z_stream stream{};
  PieceBuffer buffer;
};

struct Deflater {
  Deflater() {
    MILLRACE_CHECK(deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, kMemoryLevel,
                                Z_DEFAULT_STRATEGY) == Z_OK);
  }
  ~Deflater() { deflateEnd(&stream); }

  z_stream stream{};
  PieceBuffer buffer;
};

class GzipDecoder final : public Decoder {
 public:
  explicit GzipDecoder(ByteView input) {
    inflateReset(&context_->stream);
    context_->stream.next_in = input.data();
    context_->stream.avail_in = static_cast<uInt>(input.size());
  }

  Piece next() override {
    z_stream& stream = context_->stream;
    stream.next_out = context_->buffer.data();
    stream.avail_out = kPieceSize;
    while (!finished_ && stream.avail_out > 0) {
      const int status = inflate(&stream, Z_NO_FLUSH);
      if (status == Z_STREAM_END) {
        finished_ = stream.avail_in == 0;
        inflateReset(&stream);  // Another member may follow.
      } else if (status != Z_OK) {
        return std::unexpected(stream.msg != nullptr ? stream.msg : kCutShort);
      }
    }
    return ByteView(context_->buffer).first(kPieceSize - stream.avail_out);
  }

 private:
  Borrowed<Inflater> context_;
  bool finished_ = false;
};

class GzipEncoder final : public Encoder {
 public:
  explicit GzipEncoder(Bytes& out) : out_(out) { deflateReset(&context_->stream); }

  void write(ByteView piece) override { feed(piece, Z_NO_FLUSH); }
  void finish() override { feed({}, Z_FINISH); }

 private:
  void feed(ByteView piece, int flush) {
    z_stream& stream = context_->stream;
    stream.next_in = piece.data();
    stream.avail_in = static_cast<uInt>(piece.size());
    do {
      stream.next_out = context_->buffer.data();
      stream.avail_out = kPieceSize;
      MILLRACE_CHECK(deflate(&stream, flush) != Z_STREAM_ERROR);
      out_.insert(out_.end(), context_->buffer.data(), stream.next_out);
    } while (stream.avail_out == 0);
  }

  Borrowed<Deflater> context_;
  Bytes& out_;
};

// The size in gzip's trailer is no bound: it is checked only after the work is done.
size_t bound(ByteView input) { return input.size() * kGreatestExpansion; }

size_t memory(ByteView /*input*/) { return size_t{1} << MAX_WBITS; }

}  // namespace

constinit const Format kGzip = make_format<GzipDecoder, GzipEncoder>(bound, memory);

}  // namespace millrace::records::codecs
