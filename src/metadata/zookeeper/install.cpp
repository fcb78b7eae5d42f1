#include "metadata/zookeeper/install.h"

#include <charconv>

#include "metadata/zookeeper/writer.h"

namespace millrace::metadata::zookeeper {
namespace {

using Kind = Operation::Kind;

constexpr int kAttempts = 4;
constexpr size_t kRemovalsAtOnce = 500;

io::Task<Result<Roots>> vacant_roots(Session& session) {
  auto roots = co_await read_roots(session);
  if (roots ? !roots->head.last.index.valid() : roots.error().code != Errc::corrupt_file) co_return roots;
  co_return fail(Errc::already_exists,
                 "ZooKeeper already holds metadata under {}: choose another chroot, or replace it with "
                 "`restore --overwrite`",
                 session.root());
}

// One by one, since a tree that is to be replaced may lack any of them.
io::Task<Result<>> prepare(Session& session, const Parts& parts, const Snapshot& snapshot) {
  MILLRACE_ZK_TRY(make_tree(session));
  std::vector<Operation> creations{{Kind::create, kLog},
                                   {Kind::create, kParts},
                                   {Kind::create, kHead, encode(Head())},
                                   {Kind::create, kController, encode(ClaimNode())}};
  for (Operation& part : part_creations(parts, snapshot.records)) creations.push_back(std::move(part));
  creations.push_back({Kind::create, parts.trail_path(), encode(Trail{snapshot.chain})});
  for (Operation& creation : creations) MILLRACE_ZK_TRY(session.write({std::move(creation)}));
  co_return Result<>();
}

io::Task<Result<>> switch_over(Session& session, const Head& head, ClaimNode claim, Overwrite overwrite) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    int32_t head_version = io::ZooKeeper::kAnyVersion;
    if (overwrite == Overwrite::no) {
      MILLRACE_ZK_TRY_VALUE(roots, vacant_roots(session));
      head_version = roots.head_version;
    }
    std::vector<Operation> operations{{Kind::check, head.snapshots.front().parts.trail_path()},
                                      {Kind::set, kHead, encode(head), head_version},
                                      {Kind::set, kController, encode(claim)},
                                      {Kind::create, fence_path(claim.token)}};
    MILLRACE_ZK_TRY_VALUE(names, session.children(""));
    for (const std::string& name : names) {
      if (name.starts_with(kFencePrefix)) operations.push_back({Kind::remove, "/" + name});
    }
    MILLRACE_ZK_TRY_VALUE(rejection, session.write(std::move(operations)));
    if (!rejection) co_return Result<>();
    // An earlier copy may have landed, and a broker may even have taken over since.
    const auto stored = co_await read_roots(session);
    if (stored && !stored->head.snapshots.empty() &&
        stored->head.snapshots.front().parts.position == head.last) {
      co_return Result<>();
    }
  }
  co_return fail(Errc::in_use, "the metadata under {} kept changing: try again", session.root());
}

io::Task<Result<>> remove_entries_before(Session& session, LogIndex first) {
  MILLRACE_ZK_TRY_VALUE(names, session.children(kLog));
  std::vector<Operation> removals;
  for (const std::string& name : names) {
    LogIndex index;
    std::from_chars(name.data(), name.data() + name.size(), index.value);
    if (index < first) removals.push_back({Kind::remove, fmt::format("{}/{}", kLog, name)});
    if (removals.size() == kRemovalsAtOnce) MILLRACE_ZK_TRY(session.write(std::exchange(removals, {})));
  }
  if (!removals.empty()) MILLRACE_ZK_TRY(session.write(std::move(removals)));
  co_return Result<>();
}

}  // namespace

io::Task<Result<>> check_vacant(Session& session) {
  MILLRACE_ZK_TRY(vacant_roots(session));
  co_return Result<>();
}

io::Task<Result<>> install(Session& session, io::Random& random, View view, Overwrite overwrite) {
  if (overwrite == Overwrite::no) MILLRACE_ZK_TRY(check_vacant(session));
  MILLRACE_ZK_TRY(session.make_tree_private());
  const Snapshot snapshot = snapshot_of(view);
  const Parts parts = Parts::of(Parts::Kind::snapshot, snapshot);
  const Head head{view.position, view.position.index + 1, {{view.epoch, parts}}};
  MILLRACE_ZK_TRY(prepare(session, parts, snapshot));
  MILLRACE_ZK_TRY(switch_over(session, head, {{view.epoch, BrokerId()}, random.next()}, overwrite));
  // Nothing reads them any more. The old parts go with the next snapshot.
  std::ignore = co_await remove_entries_before(session, head.first);
  co_return Result<>();
}

}  // namespace millrace::metadata::zookeeper
