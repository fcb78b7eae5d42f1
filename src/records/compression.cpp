#include "records/compression.h"

#include <algorithm>

#include "base/check.h"
#include "records/codecs/streams.h"

namespace millrace::records {
namespace {

class PlainEncoder final : public codecs::Encoder {
 public:
  explicit PlainEncoder(Bytes& out) : out_(out) {}

  void write(ByteView piece) override { out_.insert(out_.end(), piece.begin(), piece.end()); }
  void finish() override {}

 private:
  Bytes& out_;
};

// Null for no codec and for an unknown one.
const codecs::Format* format_of(Codec codec) {
  switch (codec) {
    case Codec::gzip:
      return &codecs::kGzip;
    case Codec::snappy:
      return &codecs::kSnappy;
    case Codec::lz4:
      return &codecs::kLz4;
    case Codec::zstd:
      return &codecs::kZstd;
    default:
      return nullptr;
  }
}

std::unique_ptr<codecs::Encoder> make_encoder(Codec codec, Bytes& out) {
  if (codec == Codec::none) return std::make_unique<PlainEncoder>(out);
  MILLRACE_CHECK(format_of(codec) != nullptr);
  return format_of(codec)->encoder(out);
}

}  // namespace

Decompressor::Decompressor(Codec codec, ByteView input, size_t limit)
    : codec_(codec), plain_(input), limit_(limit) {
  if (const codecs::Format* format = format_of(codec)) decoder_ = format->decoder(input);
}

Decompressor::~Decompressor() = default;

Result<ByteView> Decompressor::next() {
  if (codec_ == Codec::none) return std::exchange(plain_, {});
  if (!decoder_) {
    return fail(Errc::unsupported_compression, "compression codec {} is unknown", static_cast<int>(codec_));
  }
  const codecs::Piece piece = decoder_->next();
  if (!piece) {
    return fail(Errc::invalid_record, "the records are not valid {} data: {}", codec_name(codec_),
                piece.error());
  }
  produced_ += piece->size();
  if (produced_ > limit_) {
    return fail(Errc::batch_too_large, "the batch decompresses to more than {} bytes; send smaller batches",
                limit_);
  }
  return *piece;
}

Compressor::Compressor(Codec codec) : encoder_(make_encoder(codec, out_)) {}

Compressor::~Compressor() = default;

// Whole pieces, because lz4 and snappy end a block with each.
void Compressor::write(ByteView part) {
  while (!part.empty()) {
    const ByteView taken = part.first(std::min(part.size(), codecs::kPieceSize - piece_.size()));
    piece_.insert(piece_.end(), taken.begin(), taken.end());
    part = part.subspan(taken.size());
    if (piece_.size() < codecs::kPieceSize) return;
    encoder_->write(piece_);
    piece_.clear();
  }
}

Bytes Compressor::finish() {
  if (!piece_.empty()) encoder_->write(piece_);
  encoder_->finish();
  return std::move(out_);
}

size_t decompressed_size_bound(Codec codec, ByteView input) {
  const codecs::Format* format = format_of(codec);
  return format ? format->bound(input) : input.size();
}

size_t decompression_memory(Codec codec, ByteView input) {
  const codecs::Format* format = format_of(codec);
  return format ? format->memory(input) : 0;
}

Bytes compress(Codec codec, ByteView input) {
  Decompressor source(Codec::none, input);
  return *compress(codec, source, SIZE_MAX);
}

Result<Bytes> compress(Codec codec, Decompressor& source, size_t limit) {
  Bytes out;
  const auto encoder = make_encoder(codec, out);
  ByteView pending;
  for (bool finished = false; !finished;) {
    if (pending.empty()) {
      MILLRACE_TRY_VALUE(piece, source.next());
      pending = piece;
    }
    const size_t size = std::min(pending.size(), codecs::kPieceSize);
    finished = size == 0;
    finished ? encoder->finish() : encoder->write(pending.first(size));
    pending = pending.subspan(size);
    if (out.size() > limit) {
      return fail(Errc::batch_too_large, "the records exceed {} bytes once converted to {}", limit,
                  codec_name(codec));
    }
  }
  return out;
}

}  // namespace millrace::records
