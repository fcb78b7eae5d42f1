#include "metadata/zookeeper/writer.h"

#include <algorithm>

namespace millrace::metadata::zookeeper {
namespace {

using Kind = Operation::Kind;

// A write is rejected when its own earlier copy landed, so a second look at the head explains it.
constexpr int kAttempts = 4;
constexpr int64_t kRemovalsAtOnce = 500;

std::unexpected<Error> deposed() {
  return fail(Errc::not_controller, "Another broker has become the controller, or ZooKeeper has lost data.");
}

std::unexpected<Error> tampered() {
  return fail(Errc::io_failure, "something other than the controller is changing its nodes in ZooKeeper");
}

}  // namespace

io::Task<Result<>> make_tree(Session& session) {
  MILLRACE_ZK_TRY(session.make_chroot());
  MILLRACE_ZK_TRY(session.write({{Kind::create, ""}}));
  MILLRACE_ZK_TRY(session.write({{Kind::create, kHead, encode(Head())},
                                 {Kind::create, kController, encode(ClaimNode())},
                                 {Kind::create, fence_path(ClaimNode().token)},
                                 {Kind::create, kLog},
                                 {Kind::create, kParts}}));
  co_return Result<>();
}

std::vector<Operation> part_creations(const Parts& parts, ByteView records) {
  std::vector<Operation> creations;
  for (uint32_t part = 0; part < parts.count; ++part) {
    const ByteView rest = records.subspan(part * kPartBytes);
    creations.push_back(
        {Kind::create, parts.path(part), to_bytes(rest.first(std::min(rest.size(), kPartBytes)))});
  }
  return creations;
}

io::Task<Result<ControllerEpoch>> Writer::claim(BrokerId controller, ControllerEpoch seen) {
  if (!seen.valid()) MILLRACE_ZK_TRY(make_tree(session_));
  MILLRACE_ZK_TRY_VALUE(before, read_roots(session_));
  if (!before.exist() || before.controller.claim.epoch != seen) co_return deposed();

  const ClaimNode wanted{{seen + 1, controller}, random_.next()};
  const auto written =
      co_await session_.write({{Kind::set, kController, encode(wanted), before.controller_version},
                               {Kind::remove, fence_path(before.controller.token)},
                               {Kind::create, fence_path(wanted.token)},
                               {Kind::create_ephemeral, presence_path(wanted.token)}});
  Result<> won = written ? Result<>() : fail(written.error());
  if (written && *written) {
    const auto after = co_await read_roots(session_);
    if (!after || after->controller.token != wanted.token) won = after ? deposed() : fail(after.error());
  }
  if (!won) {
    presence_.disown(wanted.token);
    co_return fail(won.error());
  }
  role_ = wanted;
  head_version_.reset();
  presence_.hold(wanted.token);
  co_return wanted.claim.epoch;
}

Result<> Writer::check_role(ControllerEpoch epoch) const {
  if (epoch.valid() && epoch == role_.claim.epoch) return {};
  return fail(Errc::not_controller, "This broker does not hold controller epoch {}.", epoch);
}

io::Task<Result<>> Writer::load_head() {
  if (head_version_) co_return Result<>();
  MILLRACE_ZK_TRY_VALUE(roots, read_roots(session_));
  if (!roots.exist() || roots.controller.token != role_.token) co_return deposed();
  head_ = std::move(roots.head);
  head_version_ = roots.head_version;
  co_return Result<>();
}

// False if one of `operations` was rejected.
io::Task<Result<bool>> Writer::guarded(std::vector<Operation> operations) {
  operations.insert(operations.begin(), {Kind::check, fence_path(role_.token)});
  MILLRACE_ZK_TRY_VALUE(rejection, session_.write(std::move(operations)));
  if (rejection && rejection->operation == 0) co_return deposed();
  co_return !rejection;
}

// Setting the head only from the version last seen rules out repeats and gaps, even after a rollback.
io::Task<Result<bool>> Writer::move_head(Head head, std::vector<Operation> operations) {
  const int32_t version = std::exchange(head_version_, std::nullopt).value_or(0);
  operations.push_back({Kind::set, kHead, encode(head), version});
  MILLRACE_ZK_TRY_VALUE(moved, guarded(std::move(operations)));
  if (moved) {
    head_ = std::move(head);
    head_version_ = version + 1;
  }
  co_return moved;
}

// A part that exists already has the same contents.
io::Task<Result<>> Writer::create_all(std::vector<Operation> creations) {
  for (Operation& creation : creations) MILLRACE_ZK_TRY(guarded({std::move(creation)}));
  co_return Result<>();
}

io::Task<Result<>> Writer::append(Entry entry) {
  if (auto role = check_role(entry.epoch); !role) co_return role;
  const uint64_t sent_before = session_.writes_sent();
  Result<> result = co_await commit(entry);
  if (!result && result.error().code == Errc::timed_out && session_.writes_sent() != sent_before) {
    in_doubt_ = std::move(entry);
  }
  co_return result;
}

io::Task<Result<>> Writer::settle() {
  if (!in_doubt_) co_return Result<>();
  Result<> result = co_await commit(*in_doubt_);
  if (!result && result.error().code == Errc::timed_out) co_return result;
  in_doubt_.reset();
  co_return Result<>();
}

// Once the fence is down no copy can land any more, but one may have landed before.
io::Task<Result<>> Writer::commit(const Entry& entry) {
  Result<> result = co_await commit_while_in_office(entry);
  if (result || result.error().code != Errc::not_controller) co_return result;
  presence_.release();
  const auto stored = co_await read_entry_nodes(session_, entry.index, entry.index);
  if (stored) co_return stored->front().entry.chain == entry.chain ? Result<>() : result;
  if (stored.error().code != Errc::not_found) co_return fail(stored.error());
  MILLRACE_ZK_TRY_VALUE(roots, read_roots(session_));
  if (entry.index >= roots.head.first) co_return result;
  co_return fail(Errc::connection_closed, "The controller was replaced; its last change may have been made.");
}

io::Task<Result<>> Writer::commit_while_in_office(const Entry& entry) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    MILLRACE_ZK_TRY(load_head());
    if (entry.index.valid() && head_.last == entry.position()) co_return Result<>();
    if (!follows(head_.last, entry)) {
      MILLRACE_ZK_TRY(guarded({}));
      co_return fail(Errc::invalid_request, "Metadata entry {} cannot follow entry {}.", entry.index,
                     head_.last.index);
    }
    EntryNode node{entry};
    if (entry.records.size() > kPartBytes) {
      node = {{entry.index, entry.epoch, {}, entry.chain}, Parts::of(Parts::Kind::entry, entry)};
      MILLRACE_ZK_TRY(create_all(part_creations(node.parts, entry.records)));
    }
    Head head = head_;
    head.last = entry.position();
    MILLRACE_ZK_TRY_VALUE(
        moved, move_head(std::move(head), {{Kind::create, entry_path(entry.index), encode(node)}}));
    if (moved) co_return Result<>();
  }
  co_return tampered();
}

io::Task<Result<>> Writer::save_snapshot(Snapshot snapshot) {
  if (auto role = check_role(snapshot.epoch); !role) co_return role;
  MILLRACE_ZK_TRY(guarded({}));
  MILLRACE_ZK_TRY(load_head());
  const auto misplaced = fail(Errc::invalid_request,
                              "There is no such metadata entry {} to take a snapshot at.", snapshot.index);
  if (!snapshot.index.valid() || snapshot.index > head_.last.index) co_return misplaced;
  if (head_.snapshots.empty() || head_.snapshots.back().index() < snapshot.index) {
    MILLRACE_ZK_TRY_VALUE(trail, trail_to(snapshot.index));
    if (trail.back() != snapshot.chain) co_return misplaced;
    const Parts parts = Parts::of(Parts::Kind::snapshot, snapshot);
    std::vector<Operation> creations = part_creations(parts, snapshot.records);
    creations.push_back({Kind::create, parts.trail_path(), encode(trail)});
    MILLRACE_ZK_TRY(create_all(std::move(creations)));
    MILLRACE_ZK_TRY(publish({snapshot.epoch, parts}));
  }
  // The snapshot stands whatever becomes of these, and the next one finishes what they leave.
  if (co_await trim_entries()) std::ignore = co_await trim_parts();
  co_return Result<>();
}

io::Task<Result<Trail>> Writer::trail_to(LogIndex index) {
  Trail trail;
  LogIndex first = head_.first;
  if (!head_.snapshots.empty()) {
    auto earlier = co_await read_trail(session_, head_.snapshots.back().parts);
    if (!earlier && earlier.error().code == Errc::timed_out) co_return earlier;
    if (earlier) trail = std::move(*earlier);
    first = head_.snapshots.back().index() + 1;
  }
  MILLRACE_ZK_TRY_VALUE(nodes, read_entry_nodes(session_, first, index));
  for (const EntryNode& node : nodes) trail.push_back(node.entry.chain);
  if (trail.size() > kTrailLength) trail.erase(trail.begin(), trail.end() - kTrailLength);
  co_return trail;
}

io::Task<Result<>> Writer::publish(Manifest manifest) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    MILLRACE_ZK_TRY(load_head());
    if (!head_.snapshots.empty() && head_.snapshots.back().index() >= manifest.index()) co_return Result<>();
    if (manifest.index() > head_.last.index) co_return deposed();
    Head head = head_;
    if (head.snapshots.size() > 1) head.snapshots.erase(head.snapshots.begin());
    head.snapshots.push_back(manifest);
    // A rollback since they were written would have taken the parts with it, the trail first.
    MILLRACE_ZK_TRY_VALUE(moved, move_head(std::move(head), {{Kind::check, manifest.parts.trail_path()}}));
    if (moved) co_return Result<>();
  }
  co_return tampered();
}

// Only up to the older snapshot, so that either one and the entries after it give the whole state.
io::Task<Result<>> Writer::trim_entries() {
  for (int rejections = 0; rejections < kAttempts;) {
    MILLRACE_ZK_TRY(load_head());
    if (head_.snapshots.size() < 2 || head_.first > head_.snapshots.front().index()) co_return Result<>();
    Head head = head_;
    head.first = std::min(head_.first + kRemovalsAtOnce, head_.snapshots.front().index() + 1);
    std::vector<Operation> removals;
    for (LogIndex index = head_.first; index < head.first; index = index + 1) {
      removals.push_back({Kind::remove, entry_path(index)});
    }
    MILLRACE_ZK_TRY_VALUE(moved, move_head(std::move(head), std::move(removals)));
    rejections = moved ? 0 : rejections + 1;
  }
  co_return tampered();
}

// Also those that a dead controller left unfinished. Parts past the head may be a restore in progress.
io::Task<Result<>> Writer::trim_parts() {
  MILLRACE_ZK_TRY_VALUE(names, session_.children(kParts));
  for (const std::string& name : names) {
    const auto owns = [&](const Manifest& manifest) { return name.starts_with(manifest.parts.prefix()); };
    const bool needed =
        name.starts_with(static_cast<char>(Parts::Kind::entry))
            ? index_of_part(name) >= head_.first
            : index_of_part(name) > head_.last.index || std::ranges::any_of(head_.snapshots, owns);
    if (!needed) MILLRACE_ZK_TRY(guarded({{Kind::remove, fmt::format("{}/{}", kParts, name)}}));
  }
  co_return Result<>();
}

}  // namespace millrace::metadata::zookeeper
