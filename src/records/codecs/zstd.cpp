#define ZSTD_STATIC_LINKING_ONLY  // For ZSTD_decompressBound, which the shared library exports too.
#include <algorithm>

#include <zstd.h>

#include "base/check.h"
#include "records/codecs/streams.h"

namespace millrace::records::codecs {
namespace {

struct DecodeContext {
  ~DecodeContext() { ZSTD_freeDCtx(state); }

  ZSTD_DCtx* state = ZSTD_createDCtx();
  PieceBuffer buffer;
};

struct EncodeContext {
  ~EncodeContext() { ZSTD_freeCCtx(state); }

  ZSTD_CCtx* state = ZSTD_createCCtx();
  PieceBuffer buffer;
};

// From the stated sizes of the frames, or else their counts of blocks. 0 when the framing is broken.
size_t bound(ByteView input) {
  const auto size = ZSTD_decompressBound(input.data(), input.size());
  return size == ZSTD_CONTENTSIZE_ERROR ? 0 : size;
}

// The largest window. Only as much of it is touched as the frames fill.
size_t memory(ByteView input) {
  size_t window = 0;
  for (ByteView rest = input; !rest.empty();) {
    ZSTD_frameHeader header;
    const size_t size = ZSTD_findFrameCompressedSize(rest.data(), rest.size());
    if (ZSTD_isError(size) || ZSTD_getFrameHeader(&header, rest.data(), size) != 0) break;
    window = std::max<size_t>(window, header.windowSize);
    rest = rest.subspan(size);
  }
  return std::min(window, bound(input));
}

// libzstd may be built to read the formats from before 1.0, which most clients do not.
bool starts_with_current_frame(const uint8_t* bytes, size_t size) {
  if (size < sizeof(uint32_t)) return false;
  const uint32_t magic = std::byteswap(load_big_endian<uint32_t>(bytes));
  return magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

class ZstdDecoder final : public Decoder {
 public:
  explicit ZstdDecoder(ByteView input) : input_(input), allowance_(bound(input)) {
    ZSTD_DCtx_reset(context_->state, ZSTD_reset_session_only);
  }
  ~ZstdDecoder() override { context_.keep(ZSTD_sizeof_DCtx(context_->state) <= kLargestKeptContext); }

  Piece next() override {
    ZSTD_outBuffer out{context_->buffer.data(), kPieceSize, 0};
    while (out.pos == 0 && !(between_frames_ && input_.empty())) {
      if (between_frames_ && !starts_with_current_frame(input_.data(), input_.size())) {
        return std::unexpected("a frame has the wrong magic");
      }
      ZSTD_inBuffer in{input_.data(), input_.size(), 0};
      const size_t hint = ZSTD_decompressStream(context_->state, &out, &in);
      if (ZSTD_isError(hint)) return std::unexpected(ZSTD_getErrorName(hint));
      input_ = input_.subspan(in.pos);
      between_frames_ = hint == 0;
      if (!between_frames_ && in.pos == 0 && out.pos == 0) return std::unexpected(kCutShort);
    }
    // The library compares a frame with its stated size only at the end, too late for bound() to hold.
    if (out.pos > allowance_) return std::unexpected("it is cut short, or larger than it states");
    allowance_ -= out.pos;
    return ByteView(context_->buffer).first(out.pos);
  }

 private:
  Borrowed<DecodeContext> context_;
  ByteView input_;
  size_t allowance_;
  bool between_frames_ = true;
};

class ZstdEncoder final : public Encoder {
 public:
  explicit ZstdEncoder(Bytes& out) : out_(out) { ZSTD_CCtx_reset(context_->state, ZSTD_reset_session_only); }

  void write(ByteView piece) override {
    ZSTD_inBuffer in{piece.data(), piece.size(), 0};
    while (in.pos < in.size) step(in, ZSTD_e_continue);
  }

  void finish() override {
    ZSTD_inBuffer nothing{};
    while (step(nothing, ZSTD_e_end) > 0) {
    }
  }

 private:
  // Returns how much is left to flush.
  size_t step(ZSTD_inBuffer& in, ZSTD_EndDirective directive) {
    ZSTD_outBuffer out{context_->buffer.data(), kPieceSize, 0};
    const size_t left = ZSTD_compressStream2(context_->state, &out, &in, directive);
    MILLRACE_CHECK(!ZSTD_isError(left));
    out_.insert(out_.end(), context_->buffer.data(), context_->buffer.data() + out.pos);
    return left;
  }

  Borrowed<EncodeContext> context_;
  Bytes& out_;
};

}  // namespace

constinit const Format kZstd = make_format<ZstdDecoder, ZstdEncoder>(bound, memory);

}  // namespace millrace::records::codecs
