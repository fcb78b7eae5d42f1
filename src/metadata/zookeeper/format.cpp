#include "metadata/zookeeper/format.h"

#include <charconv>

#include "base/crc32c.h"

namespace millrace::metadata::zookeeper {
namespace {

constexpr int16_t kVersion = 1;

template <typename... Fields>
void put(Bytes& out, Fields... fields) {
  (append_big_endian(out, fields), ...);
}

Bytes sealed(Bytes body) {
  put(body, kVersion);
  put(body, crc32c(body));
  return body;
}

// Reads zeros past the end, and remembers that it did.
class Fields {
 public:
  static Result<Fields> unseal(ByteView bytes, std::string_view name) {
    constexpr size_t kSeal = sizeof kVersion + sizeof(uint32_t);
    if (bytes.size() < kSeal ||
        crc32c(bytes.first(bytes.size() - 4)) != load_big_endian<uint32_t>(bytes.last(4).data())) {
      return damaged(name);
    }
    if (const auto version = load_big_endian<int16_t>(bytes.last(kSeal).data()); version > kVersion) {
      return fail(Errc::unsupported,
                  "ZooKeeper's node {} has format version {} and this Millrace reads up to {}", name, version,
                  kVersion);
    }
    return Fields(bytes.first(bytes.size() - kSeal), name);
  }

  template <typename T>
  T take() {
    if (rest_.size() < sizeof(T)) {
      short_ = true;
      rest_ = {};
      return 0;
    }
    return load_big_endian<T>(std::exchange(rest_, rest_.subspan(sizeof(T))).data());
  }

  Position position() { return {LogIndex(take<int64_t>()), take<uint64_t>()}; }
  ByteView rest() const { return rest_; }

  template <typename T>
  Result<T> finish(T value, bool sensible = true) const {
    if (short_ || !sensible) return damaged(name_);
    return value;
  }

 private:
  Fields(ByteView bytes, std::string_view name) : rest_(bytes), name_(name) {}

  static std::unexpected<Error> damaged(std::string_view name) {
    return fail(Errc::corrupt_file, "ZooKeeper's node {} is damaged: see `millrace metadata restore`", name);
  }

  ByteView rest_;
  std::string_view name_;
  bool short_ = false;
};

}  // namespace

Parts Parts::of(Kind kind, const Entry& entry) {
  const auto count = static_cast<uint32_t>((entry.records.size() + kPartBytes - 1) / kPartBytes);
  return {kind, entry.position(), count, crc32c(entry.records)};
}

std::string Parts::prefix() const {
  return fmt::format("{}{}-{:016x}{:08x}-", static_cast<char>(kind), position.index, position.chain,
                     checksum);
}

std::string Parts::path(uint32_t part) const { return fmt::format("{}/{}{}", kParts, prefix(), part); }
std::string Parts::trail_path() const { return fmt::format("{}/{}trail", kParts, prefix()); }

LogIndex index_of_part(std::string_view name) {
  LogIndex index;
  if (!name.empty()) std::from_chars(name.data() + 1, name.data() + name.size(), index.value);
  return index;
}

std::string entry_path(LogIndex index) { return fmt::format("{}/{}", kLog, index); }
std::string fence_path(uint64_t token) { return fmt::format("/{}{:016x}", kFencePrefix, token); }
std::string presence_path(uint64_t token) { return fmt::format("/present-{:016x}", token); }

Bytes encode(const Head& head) {
  Bytes out;
  put(out, head.last.index.value, head.last.chain, head.first.value);
  for (const auto& [epoch, parts] : head.snapshots) {
    put(out, epoch.value, parts.position.index.value, parts.position.chain, parts.count, parts.checksum);
  }
  return sealed(std::move(out));
}

Result<Head> decode_head(ByteView bytes) {
  MILLRACE_TRY_VALUE(in, Fields::unseal(bytes, kHead));
  Head head{in.position(), LogIndex(in.take<int64_t>())};
  while (!in.rest().empty()) {
    head.snapshots.push_back(
        {ControllerEpoch(in.take<int32_t>()),
         {Parts::Kind::snapshot, in.position(), in.take<uint32_t>(), in.take<uint32_t>()}});
  }
  const bool sensible = head.first.valid() && head.first - 1 <= head.last.index &&
                        (head.first == LogIndex(0) || !head.snapshots.empty());
  return in.finish(std::move(head), sensible);
}

Bytes encode(const ClaimNode& node) {
  Bytes out;
  put(out, node.claim.epoch.value, node.claim.controller.value, node.token);
  return sealed(std::move(out));
}

Result<ClaimNode> decode_claim(ByteView bytes) {
  MILLRACE_TRY_VALUE(in, Fields::unseal(bytes, kController));
  const ClaimNode node{{ControllerEpoch(in.take<int32_t>()), BrokerId(in.take<int32_t>())},
                       in.take<uint64_t>()};
  return in.finish(node);
}

Bytes encode(const EntryNode& node) {
  Bytes out;
  put(out, node.entry.epoch.value, node.entry.chain, node.parts.count, node.parts.checksum);
  out.insert(out.end(), node.entry.records.begin(), node.entry.records.end());
  return sealed(std::move(out));
}

Result<EntryNode> decode_entry(LogIndex index, ByteView bytes) {
  const std::string name = entry_path(index);
  MILLRACE_TRY_VALUE(in, Fields::unseal(bytes, name));
  Entry entry{.index = index, .epoch = ControllerEpoch(in.take<int32_t>()), .chain = in.take<uint64_t>()};
  const Parts parts{Parts::Kind::entry, entry.position(), in.take<uint32_t>(), in.take<uint32_t>()};
  entry.records = to_bytes(in.rest());
  return in.finish(EntryNode{std::move(entry), parts});
}

Bytes encode(const Trail& trail) {
  Bytes out;
  for (const uint64_t chain : trail) put(out, chain);
  return sealed(std::move(out));
}

Result<Trail> decode_trail(ByteView bytes) {
  MILLRACE_TRY_VALUE(in, Fields::unseal(bytes, "with a snapshot's trail"));
  Trail trail;
  while (!in.rest().empty()) trail.push_back(in.take<uint64_t>());
  return in.finish(std::move(trail));
}

}  // namespace millrace::metadata::zookeeper
