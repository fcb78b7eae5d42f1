#include "metadata/zookeeper/reader.h"

#include "base/crc32c.h"

namespace millrace::metadata::zookeeper {
namespace {

constexpr int64_t kReadsAtOnce = 128;
constexpr int kAttempts = 4;

std::unexpected<Error> missing(const std::string& path) {
  return fail(Errc::not_found, "ZooKeeper's node {} is missing", path);
}

std::unexpected<Error> other_history(Position after) {
  return fail(
      kDiverged,
      "ZooKeeper's metadata log does not hold entry {} as it was applied here: it was wiped or rolled "
      "back, or is another cluster's. See `millrace metadata restore`",
      after.index);
}

io::Task<Result<Bytes>> read_parts(Session& session, Parts parts) {
  Bytes records;
  for (uint32_t part = 0; part < parts.count; ++part) {
    MILLRACE_ZK_TRY_VALUE(node, session.get(parts.path(part)));
    if (!node) co_return missing(parts.path(part));
    records.insert(records.end(), node->data.begin(), node->data.end());
  }
  if (crc32c(records) == parts.checksum) co_return records;
  co_return fail(Errc::corrupt_file, "ZooKeeper's nodes {}/{}* are damaged", kParts, parts.prefix());
}

// The entries that would show the reader's history are gone, but their chains were kept.
io::Task<Result<>> check_against_trail(Session& session, Parts snapshot, Position after) {
  if (!after.index.valid()) co_return Result<>();
  MILLRACE_ZK_TRY_VALUE(trail, read_trail(session, snapshot));
  const auto behind = static_cast<size_t>(snapshot.position.index - after.index);
  if (behind < trail.size() && trail[trail.size() - 1 - behind] != after.chain)
    co_return other_history(after);
  co_return Result<>();
}

io::Task<Result<Snapshot>> read_snapshot(Session& session, Manifest manifest, Position after) {
  MILLRACE_ZK_TRY(check_against_trail(session, manifest.parts, after));
  MILLRACE_ZK_TRY_VALUE(records, read_parts(session, manifest.parts));
  co_return Snapshot{manifest.index(), manifest.epoch, std::move(records), manifest.parts.position.chain};
}

io::Task<Result<Snapshot>> read_best_snapshot(Session& session, const Head& head, Position after) {
  auto snapshot = co_await read_snapshot(session, head.snapshots.back(), after);
  const bool unusable =
      !snapshot && (snapshot.error().code == Errc::corrupt_file || snapshot.error().code == Errc::not_found);
  if (!unusable || head.snapshots.size() == 1) co_return snapshot;
  co_return co_await read_snapshot(session, head.snapshots.front(), after);
}

io::Task<Result<std::vector<Entry>>> read_entries(Session& session, Position after, Position last) {
  MILLRACE_ZK_TRY_VALUE(nodes, read_entry_nodes(session, after.index + 1, last.index));
  std::vector<Entry> entries;
  Position reached = after;
  for (auto& [entry, parts] : nodes) {
    if (parts.count > 0) {
      MILLRACE_ZK_TRY_VALUE(records, read_parts(session, parts));
      entry.records = std::move(records);
    }
    if (!follows(reached, entry)) co_return other_history(reached);
    reached = entry.position();
    entries.push_back(std::move(entry));
  }
  if (reached != last) co_return other_history(reached);
  co_return entries;
}

io::Task<Result<Tail>> read_once(Session& session, Position after) {
  MILLRACE_ZK_TRY_VALUE(roots, read_roots(session, Watch::yes));
  const Head& head = roots.head;
  Tail tail{.claim = roots.controller.claim};
  if (after.index + 1 < head.first || (!after.index.valid() && !head.snapshots.empty())) {
    MILLRACE_ZK_TRY_VALUE(snapshot, read_best_snapshot(session, head, after));
    after = snapshot.position();
    tail.snapshot = std::move(snapshot);
  }
  MILLRACE_ZK_TRY_VALUE(entries, read_entries(session, after, head.last));
  tail.entries = std::move(entries);
  if (tail.claim.controller.valid()) {
    MILLRACE_ZK_TRY_VALUE(presence, session.get(presence_path(roots.controller.token), Watch::yes));
    tail.claimant_present = presence.has_value();
  }
  co_return tail;
}

}  // namespace

io::Task<Result<Roots>> read_roots(Session& session, Watch watch) {
  // In this order, so that the claim is never older than the entries.
  MILLRACE_ZK_TRY_VALUE(nodes, session.get_all({kHead, kController}, watch));
  const std::optional<Node>& head_node = nodes[0];
  const std::optional<Node>& controller_node = nodes[1];
  if (!head_node || !controller_node) co_return Roots();
  auto head = decode_head(head_node->data);
  if (!head) co_return fail(head.error());
  const auto controller = decode_claim(controller_node->data);
  if (!controller) co_return fail(controller.error());
  co_return Roots{std::move(*head), head_node->version, *controller, controller_node->version};
}

io::Task<Result<std::vector<EntryNode>>> read_entry_nodes(Session& session, LogIndex first, LogIndex last) {
  std::vector<EntryNode> entries;
  for (LogIndex next = first; next <= last;) {
    std::vector<std::string> paths;
    for (int64_t i = 0; i < kReadsAtOnce && i <= last - next; ++i) paths.push_back(entry_path(next + i));
    MILLRACE_ZK_TRY_VALUE(nodes, session.get_all(std::move(paths)));
    for (const std::optional<Node>& node : nodes) {
      if (!node) co_return missing(entry_path(next));
      auto entry = decode_entry(next, node->data);
      if (!entry) co_return fail(entry.error());
      entries.push_back(std::move(*entry));
      next = next + 1;
    }
  }
  co_return entries;
}

io::Task<Result<Trail>> read_trail(Session& session, Parts snapshot) {
  MILLRACE_ZK_TRY_VALUE(node, session.get(snapshot.trail_path()));
  if (!node) co_return missing(snapshot.trail_path());
  co_return decode_trail(node->data);
}

// A hole means that trimming overtook the reader. A log that seems to be behind may be a stale read.
io::Task<Result<Tail>> read_tail(Session& session, Position after) {
  for (int attempt = 1;; ++attempt) {
    auto tail = co_await read_once(session, after);
    if (tail) co_return tail;
    const Error& error = tail.error();
    if (error.code != Errc::not_found && (error.code != kDiverged || attempt > 1)) co_return tail;
    if (attempt == kAttempts) co_return fail(Errc::corrupt_file, "{}", error.message);
    MILLRACE_ZK_TRY(session.barrier());
  }
}

}  // namespace millrace::metadata::zookeeper
