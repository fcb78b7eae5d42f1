#include <algorithm>

#include <lz4frame.h>

#include "base/check.h"
#include "records/codecs/streams.h"

namespace millrace::records::codecs {
namespace {

constexpr uint32_t kFrameMagic = 0x184D2204;
constexpr size_t kFlagsPosition = 4;
constexpr size_t kBlockSizePosition = 5;
constexpr uint8_t kIndependentBlocks = 0x20;
constexpr uint8_t kBlockChecksums = 0x10;
constexpr uint8_t kDictionary = 0x01;
constexpr size_t kGreatestExpansion = 255;

uint32_t load_little_endian(const uint8_t* from) { return std::byteswap(load_big_endian<uint32_t>(from)); }

// liblz4 reads more than Kafka's Java client does, and a stored batch must be readable by all.
const char* frame_problem(ByteView input) {
  if (input.size() < LZ4F_HEADER_SIZE_MIN) return kCutShort;
  if (load_little_endian(input.data()) != kFrameMagic) return "it does not start with a frame";
  if ((input[kFlagsPosition] & kIndependentBlocks) == 0)
    return "its blocks are linked, and must be independent";
  if ((input[kFlagsPosition] & kDictionary) != 0) return "it needs a dictionary";
  return nullptr;
}

struct DecodeContext {
  DecodeContext() { MILLRACE_CHECK(!LZ4F_isError(LZ4F_createDecompressionContext(&state, LZ4F_VERSION))); }
  ~DecodeContext() { LZ4F_freeDecompressionContext(state); }

  LZ4F_dctx* state = nullptr;
  PieceBuffer buffer;
};

struct EncodeContext {
  EncodeContext() {
    MILLRACE_CHECK(!LZ4F_isError(LZ4F_createCompressionContext(&state, LZ4F_VERSION)));
    preferences.frameInfo.blockSizeID = LZ4F_max64KB;
    preferences.frameInfo.blockMode = LZ4F_blockIndependent;
    preferences.autoFlush = 1;
    buffer.resize(LZ4F_compressBound(kPieceSize, &preferences));
  }
  ~EncodeContext() { LZ4F_freeCompressionContext(state); }

  LZ4F_cctx* state = nullptr;
  LZ4F_preferences_t preferences{};
  Bytes buffer;
};

class Lz4Decoder final : public Decoder {
 public:
  explicit Lz4Decoder(ByteView input) : rest_(input), problem_(frame_problem(input)) {
    // A reset leaves behind the content size of an unfinished frame, which would fail the next one.
    context_.keep(false);
  }

  Piece next() override {
    if (problem_ != nullptr) return std::unexpected(problem_);
    while (!finished_) {
      size_t written = kPieceSize;
      size_t read = rest_.size();
      const size_t hint =
          LZ4F_decompress(context_->state, context_->buffer.data(), &written, rest_.data(), &read, nullptr);
      if (LZ4F_isError(hint)) return std::unexpected(LZ4F_getErrorName(hint));
      rest_ = rest_.subspan(read);
      finished_ = hint == 0;
      context_.keep(finished_);
      if (written > 0) return ByteView(context_->buffer).first(written);
      if (!finished_ && read == 0) return std::unexpected(kCutShort);
    }
    if (!rest_.empty()) return std::unexpected("bytes follow its frame");
    return ByteView();
  }

 private:
  Borrowed<DecodeContext> context_;
  ByteView rest_;
  const char* problem_;
  bool finished_ = false;
};

class Lz4Encoder final : public Encoder {
 public:
  explicit Lz4Encoder(Bytes& out) : buffer_(context_->buffer), out_(out) {
    emit(LZ4F_compressBegin(context_->state, buffer_.data(), buffer_.size(), &context_->preferences));
  }

  void write(ByteView piece) override {
    emit(LZ4F_compressUpdate(context_->state, buffer_.data(), buffer_.size(), piece.data(), piece.size(),
                             nullptr));
  }

  void finish() override { emit(LZ4F_compressEnd(context_->state, buffer_.data(), buffer_.size(), nullptr)); }

 private:
  void emit(size_t size) {
    MILLRACE_CHECK(!LZ4F_isError(size));
    out_.insert(out_.end(), buffer_.data(), buffer_.data() + size);
  }

  Borrowed<EncodeContext> context_;
  MutableBytes buffer_;
  Bytes& out_;
};

size_t block_size_of(ByteView frame) { return size_t{256} << (2 * ((frame[kBlockSizePosition] >> 4) & 7)); }

// Each block follows its size, and expands to no more than the frame's block size.
size_t bound(ByteView input) {
  if (frame_problem(input) != nullptr) return 0;
  const size_t largest_block = block_size_of(input);
  const size_t checksum_size = (input[kFlagsPosition] & kBlockChecksums) != 0 ? sizeof(uint32_t) : 0;
  size_t position = LZ4F_headerSize(input.data(), input.size());
  if (LZ4F_isError(position)) return 0;
  size_t total = 0;
  while (position + sizeof(uint32_t) <= input.size()) {
    const uint32_t block_header = load_little_endian(input.data() + position);
    if (block_header == 0) break;
    const size_t size = block_header & INT32_MAX;
    total += std::min(largest_block, size * kGreatestExpansion);
    position += sizeof(uint32_t) + size + checksum_size;
  }
  return total;
}

// A block, before and after.
size_t memory(ByteView input) { return frame_problem(input) != nullptr ? 0 : 2 * block_size_of(input); }

}  // namespace

constinit const Format kLz4 = make_format<Lz4Decoder, Lz4Encoder>(bound, memory);

}  // namespace millrace::records::codecs
