#pragma once

#include <array>
#include <cstddef>
#include <expected>
#include <memory>

#include "base/bytes.h"
#include "base/spare.h"

// What each codec provides to records/compression.cpp.
namespace millrace::records::codecs {

// Small enough to stay in the cache between being expanded and being read.
inline constexpr size_t kPieceSize = size_t{64} << 10;
// A context that one odd batch has grown past this is freed rather than kept.
inline constexpr size_t kLargestKeptContext = size_t{10} << 20;

using PieceBuffer = std::array<uint8_t, kPieceSize>;

// The error is a static string.
using Piece = std::expected<ByteView, const char*>;

inline constexpr const char* kCutShort = "it is cut short";

class Decoder {
 public:
  virtual ~Decoder() = default;
  // Empty only at the end, once the whole input has proved sound.
  virtual Piece next() = 0;
};

// Appends to the bytes that it was made with.
class Encoder {
 public:
  virtual ~Encoder() = default;
  // At most kPieceSize.
  virtual void write(ByteView piece) = 0;
  virtual void finish() = 0;
};

struct Format {
  std::unique_ptr<Decoder> (*decoder)(ByteView input);
  std::unique_ptr<Encoder> (*encoder)(Bytes& out);
  size_t (*bound)(ByteView input);
  size_t (*memory)(ByteView input);
};

extern const Format kGzip;
extern const Format kSnappy;
extern const Format kLz4;
extern const Format kZstd;

template <typename DecoderType, typename EncoderType>
constexpr Format make_format(size_t (*bound)(ByteView), size_t (*memory)(ByteView)) {
  return {[](ByteView input) -> std::unique_ptr<Decoder> { return std::make_unique<DecoderType>(input); },
          [](Bytes& out) -> std::unique_ptr<Encoder> { return std::make_unique<EncoderType>(out); }, bound,
          memory};
}

// Borrows the thread's spare context, in whatever state its last user left it, or makes one when the
// spare is out: whoever visits the records of one batch may open another.
template <typename Context>
class Borrowed {
 public:
  Borrowed() : held_(slot().take()) {
    if (!held_) held_ = std::make_unique_for_overwrite<Held>();
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    if (keep_) slot().put(std::move(held_));
  }

  Context* operator->() const { return &static_cast<Held&>(*held_).context; }
  void keep(bool wanted) { keep_ = wanted; }

 private:
  struct Held final : Spare {
    Context context;
  };

  static SpareSlot& slot() {
    thread_local SpareSlot own;
    return own;
  }

  std::unique_ptr<Spare> held_;
  bool keep_ = true;
};

}  // namespace millrace::records::codecs
