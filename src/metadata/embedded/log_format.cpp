#include "metadata/embedded/log_format.h"

#include <string_view>

#include "base/crc32c.h"

namespace millrace::metadata::embedded {
namespace {

constexpr std::string_view kMagic = "MRML";
constexpr int16_t kVersion = 1;
constexpr size_t kChecksumSize = 4;
constexpr size_t kLogHeaderSize = 4 + 2 + 4 + kChecksumSize;
constexpr size_t kFrameHeaderSize = 1 + 8 + 4 + 4 + 4 + 8 + kChecksumSize;

struct FrameHeader {
  FrameKind kind;
  LogIndex index;
  ControllerEpoch epoch;
  size_t size;
  uint32_t checksum;
  uint64_t chain;
};

bool starts_with_checked_block(ByteView bytes, size_t size) {
  const size_t covered = size - kChecksumSize;
  return bytes.size() >= size && crc32c(bytes.first(covered)) == load_big_endian<uint32_t>(&bytes[covered]);
}

std::optional<FrameHeader> read_frame_header(ByteView bytes) {
  if (!starts_with_checked_block(bytes, kFrameHeaderSize)) return std::nullopt;
  return FrameHeader{.kind = static_cast<FrameKind>(bytes[0]),
                     .index = LogIndex(load_big_endian<int64_t>(&bytes[1])),
                     .epoch = ControllerEpoch(load_big_endian<int32_t>(&bytes[9])),
                     .size = load_big_endian<uint32_t>(&bytes[13]),
                     .checksum = load_big_endian<uint32_t>(&bytes[17]),
                     .chain = load_big_endian<uint64_t>(&bytes[21])};
}

bool is_intact(const FrameHeader& header, ByteView frame) {
  const ByteView rest = frame.subspan(kFrameHeaderSize);
  return header.size <= rest.size() && crc32c(rest.first(header.size)) == header.checksum;
}

// An append begins only after the one before it was synced, so only the last frame can be torn.
bool is_last_frame(ByteView rest) {
  if (const auto header = read_frame_header(rest)) return kFrameHeaderSize + header->size >= rest.size();
  for (; rest.size() >= kFrameHeaderSize; rest = rest.subspan(1)) {
    if (read_frame_header(rest)) return false;
  }
  return true;
}

Result<BrokerId> read_log_header(ByteView bytes) {
  if (!as_text(bytes).starts_with(kMagic) || !starts_with_checked_block(bytes, kLogHeaderSize)) {
    return fail(Errc::corrupt_file, "its header is damaged");
  }
  if (const auto version = load_big_endian<int16_t>(&bytes[4]); version > kVersion) {
    return fail(Errc::unsupported, "it has format version {} and this Millrace reads up to {}", version,
                kVersion);
  }
  return BrokerId(load_big_endian<int32_t>(&bytes[6]));
}

Result<> add_frame(LogContents& log, const FrameHeader& header, ByteView records) {
  const Entry* last = log.last();
  Entry entry{header.index, header.epoch, to_bytes(records), header.chain};
  if (header.kind == FrameKind::snapshot && last == nullptr && header.index.valid()) {
    log.snapshot = std::move(entry);
  } else if (header.kind == FrameKind::entry && header.index.valid() &&
             header.index - 1 == (last != nullptr ? last->index : LogIndex())) {
    log.entries.push_back(std::move(entry));
  } else {
    return fail(Errc::corrupt_file, "entry {} at byte {} is out of place", header.index, log.intact_bytes);
  }
  log.intact_bytes += kFrameHeaderSize + header.size;
  return {};
}

}  // namespace

Bytes log_header(BrokerId node) {
  Bytes out = to_bytes(as_bytes(kMagic));
  append_big_endian(out, kVersion);
  append_big_endian(out, node.value);
  append_big_endian(out, crc32c(out));
  return out;
}

void append_frame(Bytes& out, FrameKind kind, const Entry& entry) {
  const size_t start = out.size();
  out.push_back(static_cast<uint8_t>(kind));
  append_big_endian(out, entry.index.value);
  append_big_endian(out, entry.epoch.value);
  append_big_endian(out, static_cast<uint32_t>(entry.records.size()));
  append_big_endian(out, crc32c(entry.records));
  append_big_endian(out, entry.chain);
  append_big_endian(out, crc32c(ByteView(out).subspan(start)));
  out.insert(out.end(), entry.records.begin(), entry.records.end());
}

Result<LogContents> parse_log(ByteView bytes) {
  MILLRACE_TRY_VALUE(node, read_log_header(bytes));
  LogContents log{.node = node, .snapshot = {}, .entries = {}, .intact_bytes = kLogHeaderSize};
  // The first frame is synced before the file gets its name: it is never missing or torn.
  do {
    const ByteView rest = bytes.subspan(log.intact_bytes);
    const auto header = read_frame_header(rest);
    if (!header || !is_intact(*header, rest)) {
      if (log.last() != nullptr && is_last_frame(rest)) break;
      return fail(Errc::corrupt_file, "it is damaged at byte {}", log.intact_bytes);
    }
    MILLRACE_TRY(add_frame(log, *header, rest.subspan(kFrameHeaderSize, header->size)));
  } while (log.intact_bytes < bytes.size());
  return log;
}

}  // namespace millrace::metadata::embedded
