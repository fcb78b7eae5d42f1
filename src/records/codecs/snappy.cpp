#include <algorithm>

#include <snappy.h>

#include "records/codecs/streams.h"

// Clients write either one raw block, or xerial's framing: a header, then blocks that each follow
// their big-endian size.
namespace millrace::records::codecs {
namespace {

constexpr size_t kXerialMagicSize = 8;
constexpr std::array<uint8_t, 16> kXerialHeader = {0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0,
                                                   0,    0,   0,   1,   0,   0,   0,   1};
constexpr size_t kXerialBlockSize = size_t{32} << 10;
constexpr size_t kGreatestExpansion = 22;  // 64 bytes from three.

struct Block {
  std::string_view compressed;
  size_t expanded_size = 0;
};

class Blocks {
 public:
  explicit Blocks(ByteView input) : rest_(input) {
    framed_ = input.size() >= kXerialHeader.size() &&
              std::equal(input.begin(), input.begin() + kXerialMagicSize, kXerialHeader.begin()) &&
              load_big_endian<int32_t>(input.data() + kXerialMagicSize) >= 1;
    if (framed_) rest_ = rest_.subspan(kXerialHeader.size());
  }

  bool at_end() const { return rest_.empty(); }

  std::expected<Block, const char*> next() {
    size_t size = rest_.size();
    if (framed_) {
      if (rest_.size() < sizeof(uint32_t)) return std::unexpected(kCutShort);
      size = load_big_endian<uint32_t>(rest_.data());
      rest_ = rest_.subspan(sizeof(uint32_t));
      if (size > rest_.size()) return std::unexpected(kCutShort);
    }
    Block block{as_text(rest_.first(size))};
    rest_ = rest_.subspan(size);
    if (!snappy::GetUncompressedLength(block.compressed.data(), block.compressed.size(),
                                       &block.expanded_size) ||
        block.expanded_size > size * kGreatestExpansion) {
      return std::unexpected("a block states an impossible size");
    }
    return block;
  }

 private:
  ByteView rest_;
  bool framed_;
};

struct Scratch {
  char* with_room_for(size_t size) {
    if (bytes.size() < size) bytes = SharedBytes::allocate(size);
    return reinterpret_cast<char*>(bytes.data());
  }

  SharedBytes bytes = SharedBytes::allocate(kPieceSize);
};

class SnappyDecoder final : public Decoder {
 public:
  explicit SnappyDecoder(ByteView input) : blocks_(input) {}

  Piece next() override {
    while (!blocks_.at_end()) {
      const auto block = blocks_.next();
      if (!block) return std::unexpected(block.error());
      char* expanded = scratch_->with_room_for(block->expanded_size);
      scratch_.keep(scratch_->bytes.size() <= kLargestKeptContext);
      if (!snappy::RawUncompress(block->compressed.data(), block->compressed.size(), expanded)) {
        return std::unexpected("a block is damaged");
      }
      if (block->expanded_size > 0) return scratch_->bytes.view().first(block->expanded_size);
    }
    return ByteView();
  }

 private:
  Blocks blocks_;
  Borrowed<Scratch> scratch_;
};

class SnappyEncoder final : public Encoder {
 public:
  explicit SnappyEncoder(Bytes& out) : out_(out) {
    out_.insert(out_.end(), kXerialHeader.begin(), kXerialHeader.end());
  }

  void write(ByteView piece) override {
    char* compressed = scratch_->with_room_for(snappy::MaxCompressedLength(kXerialBlockSize));
    for (size_t position = 0; position < piece.size(); position += kXerialBlockSize) {
      const std::string_view block = as_text(piece).substr(position, kXerialBlockSize);
      size_t size = 0;
      snappy::RawCompress(block.data(), block.size(), compressed, &size);
      append_big_endian(out_, static_cast<uint32_t>(size));
      out_.insert(out_.end(), scratch_->bytes.data(), scratch_->bytes.data() + size);
    }
  }

  void finish() override {}

 private:
  Borrowed<Scratch> scratch_;
  Bytes& out_;
};

size_t bound(ByteView input) {
  size_t total = 0;
  for (Blocks blocks(input); !blocks.at_end();) {
    const auto block = blocks.next();
    if (!block) break;
    total += block->expanded_size;
  }
  return total;
}

size_t memory(ByteView input) {
  size_t largest = 0;
  for (Blocks blocks(input); !blocks.at_end();) {
    const auto block = blocks.next();
    if (!block) break;
    largest = std::max(largest, block->expanded_size);
  }
  return largest;
}

}  // namespace

constinit const Format kSnappy = make_format<SnappyDecoder, SnappyEncoder>(bound, memory);

}  // namespace millrace::records::codecs
