#include "replication/disk_moves.h"

#include <algorithm>

#include "base/log.h"
#include "storage/answer.h"
#include "storage/mover.h"

namespace millrace::replication {
namespace {

using storage::MoveFolder;

// A slice is also the most that is copied while the log is paused.
constexpr int64_t kSlicesPerSecond = 4;
constexpr int64_t kSmallestSlice = 4 << 10;
constexpr int64_t kLargestSlice = 4 << 20;
constexpr io::Millis kBeforeAnotherTry{50};

bool is_passing(const Error& error) {
  return error.code == Errc::not_leader || error.code == Errc::no_descriptors;
}

}  // namespace

struct DiskMoves::Move {
  std::shared_ptr<Partition> partition;
  size_t source = 0, target = 0;
  uint64_t turn = 0;
  storage::MovePaths paths;
  std::optional<Result<>> prepared;  // The making of its future folder.
  bool copying = false;
  bool has_caught_up = false;  // Once at least.
  bool called_off = false;
  bool moved = false;
  bool over = false;
  io::Signal changed;
};

DiskMoves::DiskMoves(io::Runtime& runtime, const std::shared_ptr<DataFolders>& folders,
                     const Throttles& throttles, OnMoved on_moved)
    : runtime_(runtime), folders_(folders), throttles_(throttles), on_moved_(std::move(on_moved)) {}

DiskMoves::~DiskMoves() = default;

io::Future<Result<>> DiskMoves::request(std::shared_ptr<Partition> partition, size_t source, size_t target) {
  if (stopped_) return io::ready<Result<>>(fail(Errc::not_leader, "the broker is stopping"));
  return storage::launch(scope_, start(std::move(partition), source, target));
}

io::Task<Result<>> DiskMoves::start(std::shared_ptr<Partition> partition, size_t source, size_t target) {
  const PartitionId id = partition->id();
  MovePtr move;
  for (auto found = moves_.find(id); found != moves_.end() && !move; found = moves_.find(id)) {
    const MovePtr earlier = found->second;
    if (earlier->target == target && !earlier->called_off) {
      move = earlier;
      continue;
    }
    earlier->called_off = true;
    earlier->changed.notify();
    while (!earlier->over) co_await earlier->changed.wait();
    if (earlier->moved && earlier->partition == partition) source = earlier->target;
  }
  if (!move) {
    if (const Result<> held = partition->check_replica({}); !held && !partition->repairing())
      co_return fail(Errc::not_leader, "{}", held.error().message);
    if (source == target) co_return Result<>();
    if (Result<> fits = check_target(target, partition->log().size_bytes()); !fits) co_return fits;
    move = std::make_shared<Move>(partition, source, target, next_turn_++);
    const uint64_t token = runtime_.random.next();
    const auto in = [this](size_t folder, const std::string& name) {
      return folders_->path(folder) + "/" + name;
    };
    move->paths = {.source = in(source, partition->name()),
                   .moved = in(source, MoveFolder{id, token, MoveFolder::Kind::moved}.name()),
                   .future = in(target, MoveFolder{id, token, MoveFolder::Kind::future}.name()),
                   .target = in(target, partition->name())};
    moves_[id] = line_[move->turn] = move;
    scope_.spawn(run(move));
  }
  while (!move->prepared) co_await move->changed.wait();
  co_return *move->prepared;
}

// A move never takes the room that the target's own replicas would next be refused for.
Result<> DiskMoves::check_target(size_t target, uint64_t bytes) const {
  const std::string& path = folders_->path(target);
  if (folders_->has_failed(target)) return fail(Errc::io_failure, "{} has failed", path);
  if (folders_->has_room(target, bytes)) return {};
  return fail(Errc::no_space, "the disk of {} has no room for {} more bytes", path, bytes);
}

io::Task<> DiskMoves::run(MovePtr move) {
  const std::string& name = move->partition->name();
  const std::string& target = folders_->path(move->target);
  Result<> outcome = co_await io::run_on(runtime_.pool, [&disk = runtime_.disk, future = move->paths.future] {
    return disk.make_folder(future);
  });
  move->prepared = outcome;
  move->changed.notify();
  if (outcome) {
    log::info("{} is to move from {} to {}", name, folders_->path(move->source), target);
    outcome = co_await carry(*move);
  }
  if (move->moved) {
    log::info("{} has moved to {}", name, target);
  } else if (outcome) {
    log::info("the move of {} to {} was called off", name, target);
  } else {
    log::error("the move of {} to {} has failed; ask for it again once the cause is put right: {}", name,
               target, outcome.error().message);
    folders_->suspect(move->source);
    folders_->suspect(move->target);
  }
  line_.erase(move->turn);
  if (!line_.empty()) line_.begin()->second->changed.notify();
  co_await tidy_after(*move);
  moves_.erase(move->partition->id());
  move->over = true;
  move->changed.notify();
}

io::Task<Result<>> DiskMoves::carry(Move& move) {
  while (!move.called_off && line_.begin()->first != move.turn) co_await move.changed.wait();
  if (move.called_off) co_return Result<>();
  storage::Mover& mover = move.partition->log().mover();
  mover.begin(move.paths);
  move.copying = true;
  Result<> outcome;
  while (outcome && !move.called_off && !move.moved) {
    outcome = co_await step(move);
    if (outcome || !is_passing(outcome.error())) continue;
    outcome = {};
    co_await io::sleep(kBeforeAnotherTry);
  }
  move.copying = false;
  mover.end();
  co_return outcome;
}

io::Task<Result<>> DiskMoves::step(Move& move) {
  storage::Log& log = move.partition->log();
  storage::Mover& mover = log.mover();
  if (log.failure() != nullptr) co_return fail(*log.failure());
  const uint64_t left = mover.progress().bytes_left;
  if (Result<> fits = check_target(move.target, left); !fits) co_return fits;
  ByteMeter& meter = throttles_.meters().between_disks;
  if (const io::Duration wait = meter.wait(runtime_.clock.now()); wait > io::Duration()) {
    co_await move.changed.wait(wait);
    co_return Result<>();
  }
  const auto slice =
      static_cast<uint64_t>(std::clamp(meter.rate() / kSlicesPerSecond, kSmallestSlice, kLargestSlice));
  const uint64_t bytes = std::min(left, slice);
  if (Result<> admitted = folders_->admit(move.target, bytes, DataFolders::Writer::user); !admitted)
    co_return admitted;
  // Paid in advance, since other loops draw on the meter too.
  meter.charge(runtime_.clock.now(), bytes);
  const bool is_near = mover.is_within(slice);
  if (is_near && move.has_caught_up) {
    co_return co_await mover.finish([this, &move] {
      move.moved = true;
      on_moved_(move.partition->id(), move.target);
    });
  }
  const Result<uint64_t> copied = co_await mover.copy(slice);
  move.has_caught_up = copied && left <= slice;
  co_return copied ? Result<>() : fail(copied.error());
}

// What stays behind goes at the next start. If the log has stopped, the copy may be the one that counts.
io::Task<> DiskMoves::tidy_after(const Move& move) {
  if (!move.moved && (move.partition->log().failure() != nullptr || folders_->has_failed(move.target)))
    co_return;
  const Result<> removed =
      co_await io::run_on(runtime_.pool, [&disk = runtime_.disk, paths = move.paths, moved = move.moved] {
        return storage::remove_log_folder(disk, moved ? paths.moved : paths.future);
      });
  if (!removed) log::warn("a copy of {} stays on disk: {}", move.partition->name(), removed.error().message);
}

std::optional<size_t> DiskMoves::wished_folder(const PartitionId& id) const {
  const auto found = wishes_.find(id);
  return found != wishes_.end() ? std::optional(found->second) : std::nullopt;
}

void DiskMoves::on_opened(const std::shared_ptr<Partition>& partition, size_t folder) {
  const auto wish = wishes_.extract(partition->id());
  if (!wish || wish.mapped() == folder) return;
  if (const Result<> fits = check_target(wish.mapped(), partition->log().size_bytes()); !fits)
    return log::error("{} stays in {}: {}", partition->name(), folders_->path(folder), fits.error().message);
  request(partition, folder, wish.mapped());
}

void DiskMoves::forget(const PartitionId& id) {
  const auto found = moves_.find(id);
  if (found == moves_.end()) return;
  found->second->called_off = true;
  found->second->changed.notify();
}

void DiskMoves::forget_wishes_unless(const metadata::Image& image) {
  std::erase_if(wishes_, [&](const auto& wish) { return image.was_removed(wish.first.topic); });
}

io::Task<> DiskMoves::stop() {
  stopped_ = true;
  scope_.cancel();
  if (!line_.empty()) co_await line_.begin()->second->partition->log().resumed();
}

std::optional<DiskMoves::Future> DiskMoves::future_of(const PartitionId& id) const {
  const auto found = moves_.find(id);
  if (found == moves_.end() || found->second->moved || !line_.contains(found->second->turn)) return {};
  const Move& move = *found->second;
  Partition& partition = *move.partition;
  if (!move.copying) return Future{move.target, 0, partition.end_offset() - partition.start_offset()};
  const storage::Mover::Progress progress = partition.log().mover().progress();
  return Future{move.target, progress.bytes, progress.offsets_left};
}

}  // namespace millrace::replication
