#include "storage/log_start.h"

#include "base/crc32c.h"

namespace millrace::storage {
namespace {

constexpr int16_t kVersion = 1;
// Leaves room for any number of appends.
constexpr Offset kHighestStart(INT64_MAX / 2);

}  // namespace

Bytes encode_start_state(const LogStart& start) {
  Bytes state;
  append_fields(state, kVersion);
  encode_snapshot(start.producers, state);
  append_fields(state, crc32c(state));
  return state;
}

Result<LogStart> decode_start_state(Offset offset, ByteView state) {
  if (!offset.valid() || offset > kHighestStart)
    return fail(Errc::malformed, "a log cannot start at offset {}", offset);
  if (state.size() < sizeof kVersion + sizeof(uint32_t))
    return fail(Errc::malformed, "the state of a log's start is cut short");
  const ByteView body = state.first(state.size() - sizeof(uint32_t));
  if (crc32c(body) != load_big_endian<uint32_t>(body.data() + body.size())) {
    return fail(Errc::malformed, "the state of a log's start fails its checksum");
  }
  FieldReader in(body);
  int16_t version = 0;
  in.read(version);
  if (version != kVersion) {
    return fail(Errc::unsupported, "the state of a log's start has version {}, and this Millrace reads {}",
                version, kVersion);
  }
  LogStart start{offset, decode_snapshot(in, offset)};
  if (!in.ok() || !in.at_end())
    return fail(Errc::malformed, "the state of a log's start does not fit offset {}", offset);
  return start;
}

}  // namespace millrace::storage
