#include "metadata/embedded/log_file.h"

#include <string_view>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "io/files.h"

namespace millrace::metadata::embedded {
namespace {

constexpr std::string_view kSyncedKind = "MRMS";
constexpr int16_t kSyncedVersion = 1;
constexpr uint64_t kRoomAhead = 64 << 10;

bool is_partition_folder(const io::FolderEntry& entry) {
  const size_t dash = entry.name.find_last_not_of("0123456789");
  return entry.is_folder && dash != std::string::npos && dash + 1 < entry.name.size() &&
         entry.name[dash] == '-';
}

}  // namespace

LogFile::LogFile(io::Disk& disk, const std::string& data_folder, BrokerId node)
    : disk_(disk),
      data_folder_(data_folder),
      folder_(data_folder + "/metadata"),
      path_(folder_ + "/log"),
      synced_path_(folder_ + "/synced"),
      node_(node) {}

Result<LogFile> LogFile::open(io::Disk& disk, const std::string& data_folder, BrokerId node) {
  LogFile log(disk, data_folder, node);
  MILLRACE_TRY(disk.exists(log.path_) ? log.recover() : log.check_never_used());
  return log;
}

Result<LogContents> LogFile::inspect(io::Disk& disk, const std::string& data_folder) {
  LogFile log(disk, data_folder, BrokerId());
  // First, since a running node may append in between.
  const LogIndex synced = log.noted_as_synced();
  MILLRACE_TRY_VALUE(contents, log.read());
  log.last_ = *contents.last();
  MILLRACE_TRY(log.check_nothing_lost(synced));
  return std::move(contents);
}

Result<> LogFile::check_never_used() {
  MILLRACE_TRY_VALUE(entries, disk_.list(data_folder_));
  for (const io::FolderEntry& entry : entries) {
    if (is_partition_folder(entry)) {
      return fail(
          Errc::corrupt_file,
          "{} holds partitions, such as {}, but {} is missing: restore it from a backup, or set log.dirs "
          "to an empty folder",
          data_folder_, entry.name, path_);
    }
  }
  return check_nothing_lost(noted_as_synced());
}

LogIndex LogFile::noted_as_synced() {
  const auto note = io::read_sealed_file(disk_, synced_path_, kSyncedKind, kSyncedVersion);
  if (!note || note->body.size() != sizeof(int64_t)) return {};
  return LogIndex(load_big_endian<int64_t>(note->body.data()));
}

// The log alone cannot tell a torn append from damage to a last entry that was acknowledged.
Result<> LogFile::check_nothing_lost(LogIndex synced) {
  if (synced <= last_.index) return {};
  return fail(Errc::corrupt_file,
              "{} has lost entries {} to {}, which were committed: restore it from a backup, or remove {} to "
              "start without them",
              path_, last_.index + 1, synced, synced_path_);
}

Result<LogContents> LogFile::read() {
  MILLRACE_TRY_VALUE(bytes, io::read_file(disk_, path_));
  auto log = parse_log(bytes);
  if (log) return log;
  const Error& error = log.error();
  return fail(error.code, "cannot read {}: {}; {}", path_, error.message,
              error.code == Errc::unsupported ? "run a newer one" : "restore it from a backup");
}

Result<> LogFile::recover() {
  MILLRACE_TRY_VALUE(contents, read());
  if (contents.node != node_) {
    return fail(
        Errc::invalid_config,
        "{0} belongs to node {1}, but node.id is {2}: set node.id={1}, or set log.dirs to another folder",
        data_folder_, contents.node, node_);
  }
  last_ = *contents.last();
  claim_ = {last_.epoch, node_};
  size_ = contents.intact_bytes;
  MILLRACE_TRY(check_nothing_lost(noted_as_synced()));

  MILLRACE_TRY_VALUE(file, disk_.open_private(path_, io::OpenMode::write));
  MILLRACE_TRY_VALUE(size, file->size());
  if (size > size_) {
    log::warn("{}: dropping {} bytes of a change that was never committed", path_, size - size_);
    MILLRACE_TRY(file->truncate(size_));
  }
  file_ = std::move(file);
  // A process that was killed may have left what we have just read in the page cache alone.
  MILLRACE_TRY(file_->sync());
  MILLRACE_TRY(disk_.sync_folder(folder_));
  return disk_.sync_folder(data_folder_);
}

Result<Tail> LogFile::tail(Position after) {
  if (failure_) return fail(*failure_);
  Tail tail{.snapshot = {}, .entries = {}, .claim = claim_, .claimant_present = claimant_present_};
  if (after == last_.position()) return tail;
  if (after.index > last_.index) {
    return fail(kDiverged, "{} ends at entry {}, before entry {}", path_, last_.index, after.index);
  }
  MILLRACE_TRY_VALUE(contents, read());
  if (contents.intact_bytes != size_) return fail(Errc::corrupt_file, "{} was changed while in use", path_);
  if (contents.snapshot && contents.snapshot->index > after.index)
    tail.snapshot = std::move(contents.snapshot);
  tail.entries = std::move(contents.entries);
  std::erase_if(tail.entries, [&](const Entry& entry) { return entry.index <= after.index; });
  if (tail.snapshot || (!tail.entries.empty() && follows(after, tail.entries.front()))) return tail;
  return fail(kDiverged, "{} does not hold entry {} as it was applied", path_, after.index);
}

Result<ControllerEpoch> LogFile::claim(BrokerId controller, ControllerEpoch seen) {
  if (failure_) return fail(*failure_);
  if (seen != claim_.epoch) {
    return fail(Errc::not_controller, "Broker {} became the controller first.", claim_.controller);
  }
  claim_ = {claim_.epoch + 1, controller};
  claimant_present_ = true;
  return claim_.epoch;
}

Result<> LogFile::check_writable(ControllerEpoch epoch) const {
  if (failure_) return fail(*failure_);
  if (epoch.valid() && epoch == claim_.epoch) return {};
  return fail(Errc::not_controller, "Controller epoch {} is not the current one, {}.", epoch, claim_.epoch);
}

Result<> LogFile::append(Entry entry) {
  MILLRACE_TRY(check_writable(entry.epoch));
  if (entry == last_) return {};
  if (!follows(last_.position(), entry)) {
    return fail(Errc::invalid_request, "Metadata entry {} cannot follow entry {}.", entry.index, last_.index);
  }
  MILLRACE_TRY(file_ ? extend(entry) : create(entry));
  last_ = std::move(entry);
  note_synced();
  hold_room();
  return {};
}

// A start and a topic's deletion each append an entry, and both must work on a full disk.
void LogFile::hold_room() {
  if (held_size_ >= size_ + kRoomAhead / 2) return;
  file_->preallocate(size_, kRoomAhead);
  held_size_ = size_ + kRoomAhead;
}

Result<> LogFile::create(const Entry& first) {
  Bytes contents = log_header(node_);
  append_frame(contents, FrameKind::entry, first);
  MILLRACE_TRY(disk_.make_folder(folder_));
  MILLRACE_TRY(replace(contents));
  return stop_on_error(disk_.sync_folder(data_folder_));
}

Result<> LogFile::extend(const Entry& entry) {
  Bytes frame;
  append_frame(frame, FrameKind::entry, entry);
  const Result<> written = file_->write_at(size_, frame);
  if (!written && written.error().code == Errc::no_space) {
    held_size_ = 0;
    MILLRACE_TRY(stop_on_error(file_->truncate(size_)));
    MILLRACE_TRY(stop_on_error(file_->sync()));
    return fail(written.error());
  }
  MILLRACE_TRY(stop_on_error(written));
  MILLRACE_TRY(stop_on_error(file_->sync()));
  size_ += frame.size();
  return {};
}

Result<> LogFile::save_snapshot(const Snapshot& snapshot) {
  MILLRACE_TRY(check_writable(snapshot.epoch));
  if (!snapshot.index.valid() || snapshot.index > last_.index) {
    return fail(Errc::invalid_request, "There is no metadata entry {} to take a snapshot at.",
                snapshot.index);
  }
  const auto tail_after = tail(snapshot.position());
  if (!tail_after && tail_after.error().code == kDiverged) {
    return fail(Errc::invalid_request, "The snapshot is not of metadata entry {}.", snapshot.index);
  }
  MILLRACE_TRY_VALUE(later, tail_after);
  if (later.snapshot) return {};  // A newer one is stored.
  Bytes contents = log_header(node_);
  append_frame(contents, FrameKind::snapshot, snapshot);
  for (const Entry& entry : later.entries) append_frame(contents, FrameKind::entry, entry);
  return replace(contents);
}

// Unlike io::replace_file(), tells the failures that leave the old file in place from those that may not.
Result<> LogFile::replace(ByteView contents) {
  const std::string temporary = path_ + ".tmp";
  MILLRACE_TRY_VALUE(file, disk_.open_private(temporary, io::OpenMode::replace));
  Result<> written = file->write_at(0, contents);
  if (written) written = file->sync();
  if (!written) {
    std::ignore = disk_.remove(temporary);
    return written;
  }
  MILLRACE_TRY(stop_on_error(disk_.rename(temporary, path_)));
  MILLRACE_TRY(stop_on_error(disk_.sync_folder(folder_)));
  // Opened again so that later errors name the right path.
  auto renamed = disk_.open(path_, io::OpenMode::write);
  file_ = renamed ? std::move(*renamed) : std::move(file);
  size_ = contents.size();
  held_size_ = 0;
  hold_room();
  return {};
}

// After a failed write or sync nobody knows what the disk holds, and a retry could report a false success.
Result<> LogFile::stop_on_error(Result<> result) {
  if (result) return result;
  failure_ = Error{Errc::io_failure, fmt::format("{}; metadata cannot change until the broker restarts",
                                                 result.error().message)};
  return fail(*failure_);
}

// Never synced, and allowed to fail: an old or unreadable note only says less.
void LogFile::note_synced() {
  if (!synced_file_) synced_file_ = disk_.open(synced_path_, io::OpenMode::replace).value_or(nullptr);
  if (!synced_file_) return;
  Bytes body;
  append_big_endian(body, last_.index.value);
  std::ignore = synced_file_->write_at(0, io::seal(kSyncedKind, kSyncedVersion, body));
}

}  // namespace millrace::metadata::embedded
