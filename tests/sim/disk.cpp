#include "sim/disk.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "io/files.h"

namespace millrace::sim {
namespace {

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::unexpected<Error> read_only(const std::string& path) {
  return fail(Errc::io_failure, "{}: Read-only file system", path);
}

void forget(std::map<uint64_t, uint8_t>& bytes, uint64_t from, uint64_t to) {
  bytes.erase(bytes.lower_bound(from), bytes.lower_bound(to));
}

}  // namespace

struct SimDisk::Node : StoredFile {
  using Names = std::map<std::string, std::shared_ptr<Node>>;

  explicit Node(bool folder) : is_folder(folder) {}

  const bool is_folder;
  Bytes synced_bytes;
  size_t agreed = 0;  // The two are equal up to here, so a sync copies only the rest.
  uint64_t preallocated = 0;
  std::map<uint64_t, uint8_t> dropped;  // Decay that the page cache still hides.
  std::weak_ptr<io::File> lock;
  Names names, synced_names;
  std::vector<Names> unsynced_changes;  // Each is atomic; a null node removes its name.

  static void apply(const Names& change, Names& to) {
    for (const auto& [name, node] : change) {
      to.erase(name);
      if (node) to[name] = node;
    }
  }

  bool holds(const Node& file) const {
    return std::ranges::any_of(
        names, [&](const auto& entry) { return entry.second.get() == &file || entry.second->holds(file); });
  }

  uint64_t allocated() const { return std::max<uint64_t>(bytes.size(), preallocated); }
  uint8_t synced_byte(size_t position) const {
    return position < synced_bytes.size() ? synced_bytes[position] : 0;
  }

  void resize(size_t size) {
    bytes.resize(size);
    agreed = std::min(agreed, size);
    preallocated = 0;
    forget(decay, size, UINT64_MAX);
    forget(dropped, size, UINT64_MAX);
  }

  void write(uint64_t position, ByteView written) {
    if (written.empty()) return;
    agreed = std::min({agreed, position, bytes.size()});
    bytes.resize(std::max(bytes.size(), position + written.size()));
    std::ranges::copy(written, bytes.data() + position);
    forget(decay, position, position + written.size());
    forget(dropped, position, position + written.size());
  }

  void sync() {
    synced_bytes.resize(agreed);
    synced_bytes.insert(synced_bytes.end(), bytes.data() + agreed, bytes.data() + bytes.size());
    agreed = bytes.size();
  }

  void drop_dirty_bytes() {
    for (size_t position = agreed; position < bytes.size(); ++position) {
      if (bytes[position] != synced_byte(position)) dropped[position] = synced_byte(position);
    }
    sync();
  }

  void evict(uint64_t from, uint64_t to) {
    decay.insert(dropped.lower_bound(from), dropped.lower_bound(to));
    forget(dropped, from, to);
  }

  void drop_cache() {
    evict(0, UINT64_MAX);
    for (const auto& [name, child] : names) child->drop_cache();
  }
};

class SimDisk::SimFile final : public io::File {
 public:
  SimFile(SimDisk& disk, std::shared_ptr<Node> node, std::string path)
      : disk_(disk),
        node_(std::move(node)),
        path_(std::move(path)),
        entry_(disk.open_.insert(disk.open_.end(), this)) {}
  ~SimFile() override { disk_.open_.erase(entry_); }

  const Node& node() const { return *node_; }
  const std::string& path() const { return path_; }

  Result<size_t> read_at(uint64_t position, MutableBytes into) override {
    MILLRACE_TRY(disk_.attempt(Operation::read, path_));
    if (position >= node_->bytes.size()) return 0;
    const size_t count = std::min(into.size(), node_->bytes.size() - position);
    std::copy_n(node_->bytes.data() + position, count, into.data());
    const auto end = node_->decay.lower_bound(position + count);
    if (node_->decay.lower_bound(position) != end) ++disk_.met.decayed_reads;
    for (auto byte = node_->decay.lower_bound(position); byte != end; ++byte)
      into[byte->first - position] = byte->second;
    return count;
  }

  size_t read_cached_at(uint64_t position, MutableBytes into) override {
    const uint64_t count = std::min(into.size(), cached_from(position));
    return count == 0 ? 0 : read_at(position, into.first(count)).value_or(0);
  }

  bool is_cached(uint64_t position, uint64_t size) override {
    return cached_from(position) >= std::max<uint64_t>(size, 1);
  }

  Result<> write_at(uint64_t position, std::span<const ByteView> parts) override {
    Bytes all;
    for (ByteView part : parts) all.insert(all.end(), part.begin(), part.end());
    Result<> outcome = disk_.attempt(Operation::write, path_);
    if (!outcome && !all.empty()) all.resize(disk_.random_.below(all.size()));
    if (disk_.volume_of(path_).state != Volume::State::working && !outcome) return outcome;
    if (const uint64_t limit = node_->allocated() + disk_.free_bytes(path_); position + all.size() > limit) {
      all.resize(limit - std::min(limit, position));
      ++disk_.met.writes_without_space;
      if (outcome) outcome = fail(Errc::no_space, "cannot write to {}: No space left on device", path_);
    }
    node_->write(position, all);
    return outcome;
  }

  Result<uint64_t> size() override { return node_->bytes.size(); }

  Result<> truncate(uint64_t size) override {
    MILLRACE_TRY(disk_.attempt(Operation::truncate, path_));
    node_->resize(size);
    return {};
  }

  Result<> sync() override {
    MILLRACE_TRY(write_out(Operation::sync));
    node_->sync();
    return {};
  }

  void preallocate(uint64_t position, uint64_t size) override {
    if (position + size <= node_->allocated() + disk_.free_bytes(path_))
      node_->preallocated = std::max(node_->preallocated, position + size);
  }
  Result<> write_behind(uint64_t, uint64_t, bool) override { return write_out(Operation::write_behind); }
  void release_cache(uint64_t position, uint64_t size) override { node_->evict(position, position + size); }

 private:
  uint64_t cached_from(uint64_t position) const {
    const Volume::State state = disk_.volume_of(path_).state;
    if (!disk_.cached || state == Volume::State::failed || state == Volume::State::hung) return 0;
    const auto decayed = node_->decay.lower_bound(position);
    return decayed == node_->decay.end() ? UINT64_MAX : decayed->first - position;
  }

  Result<> write_out(Operation operation) {
    MILLRACE_TRY(disk_.attempt(operation, path_));
    int& failing = disk_.volume_of(path_).failing_syncs;
    if (failing == 0 || node_->agreed == node_->bytes.size()) return {};
    --failing;
    node_->drop_dirty_bytes();
    return fail(Errc::io_failure, "cannot sync {}: Input/output error", path_);
  }

  SimDisk& disk_;
  const std::shared_ptr<Node> node_;
  const std::string path_;
  const std::list<const SimFile*>::iterator entry_;
};

SimDisk::SimDisk(io::Random& random) : random_(random), root_(std::make_shared<Node>(true)) {}

std::shared_ptr<SimDisk::Node> SimDisk::find(const std::string& path) const {
  if (path == "/" || path == ".") return root_;
  const auto parent = find(io::parent_of(path));
  if (!parent) return nullptr;
  const auto found = parent->names.find(name_of(path));
  return found == parent->names.end() ? nullptr : found->second;
}

Result<std::shared_ptr<SimDisk::Node>> SimDisk::find_folder(const std::string& path) const {
  auto node = find(path);
  if (!node || !node->is_folder) return fail(Errc::not_found, "{}: no such folder", path);
  return node;
}

Result<> SimDisk::reach(const std::string& path) {
  const Volume& volume = volume_of(path);
  if (volume.state == Volume::State::hung) {
    MILLRACE_CHECK(block_while != nullptr);
    block_while([&volume] { return volume.state == Volume::State::hung; });
  }
  if (volume.state == Volume::State::failed) return fail(Errc::io_failure, "{}: Input/output error", path);
  return {};
}

void SimDisk::change(Node& folder, Node::Names names) {
  ++name_changes_;
  Node::apply(names, folder.names);
  folder.unsynced_changes.push_back(std::move(names));
}

// As on a real disk, a name that cannot be looked up is taken to be there.
bool SimDisk::exists(const std::string& path) { return !reach(path) || find(path) != nullptr; }

Result<> SimDisk::attempt(Operation operation, const std::string& path) {
  MILLRACE_TRY(reach(path));
  if (volume_of(path).state == Volume::State::read_only && operation != Operation::open &&
      operation != Operation::read) {
    return read_only(path);
  }
  const std::optional<Errc> code = fault ? fault(operation, path) : std::nullopt;
  if (code) return fail(*code, "{}: injected fault", path);
  return {};
}

Result<std::shared_ptr<io::File>> SimDisk::open(const std::string& path, io::OpenMode mode) {
  MILLRACE_TRY(attempt(Operation::open, path));
  if (open_.size() >= max_open_files)
    return fail(Errc::no_descriptors, "cannot open {}: Too many open files", path);
  if (mode != io::OpenMode::read && volume_of(path).state == Volume::State::read_only) return read_only(path);
  MILLRACE_TRY_VALUE(folder, find_folder(io::parent_of(path)));
  auto node = find(path);
  if (!node) {
    if (mode == io::OpenMode::read) return fail(Errc::not_found, "{}: no such file", path);
    node = std::make_shared<Node>(false);
    change(*folder, {{name_of(path), node}});
  }
  if (mode == io::OpenMode::replace) node->resize(0);
  return std::make_shared<SimFile>(*this, node, path);
}

Result<std::shared_ptr<io::File>> SimDisk::lock(const std::string& path) {
  MILLRACE_TRY_VALUE(file, open(path, io::OpenMode::write));
  const auto node = find(path);
  if (!node->lock.expired()) return fail(Errc::in_use, "{} is locked", path);
  node->lock = file;
  return file;
}

Result<std::vector<io::FolderEntry>> SimDisk::list(const std::string& folder) {
  MILLRACE_TRY(reach(folder));
  MILLRACE_TRY_VALUE(node, find_folder(folder));
  std::vector<io::FolderEntry> entries;
  for (const auto& [name, child] : node->names) entries.push_back({name, child->is_folder});
  return entries;
}

Result<> SimDisk::make_folder(const std::string& path) {
  MILLRACE_TRY(reach(path));
  if (find(path)) return {};
  MILLRACE_TRY(make_folder(io::parent_of(path)));
  MILLRACE_TRY(attempt(Operation::make_folder, path));
  if (free_bytes(path) == 0) return fail(Errc::no_space, "cannot make {}: No space left on device", path);
  change(*find(io::parent_of(path)), {{name_of(path), std::make_shared<Node>(true)}});
  return {};
}

Result<> SimDisk::rename(const std::string& from, const std::string& to) {
  MILLRACE_TRY(attempt(Operation::rename, from));
  if (mount_of(from) != mount_of(to)) return fail(Errc::io_failure, "{}: Invalid cross-device link", to);
  MILLRACE_TRY_VALUE(source, find_folder(io::parent_of(from)));
  MILLRACE_TRY_VALUE(target, find_folder(io::parent_of(to)));
  const auto node = find(from);
  if (!node) return fail(Errc::not_found, "{}: no such file", from);
  if (const auto old = find(to); old && !old->names.empty())
    return fail(Errc::already_exists, "{} exists", to);
  if (source == target) {
    change(*source, {{name_of(from), nullptr}, {name_of(to), node}});
  } else {
    change(*source, {{name_of(from), nullptr}});
    change(*target, {{name_of(to), node}});
  }
  return {};
}

Result<> SimDisk::remove(const std::string& path) {
  MILLRACE_TRY(attempt(Operation::remove, path));
  if (find(path)) change(*find(io::parent_of(path)), {{name_of(path), nullptr}});
  return {};
}

Result<> SimDisk::sync_folder(const std::string& path) {
  MILLRACE_TRY(attempt(Operation::sync_folder, path));
  MILLRACE_TRY_VALUE(folder, find_folder(path));
  folder->synced_names = folder->names;
  folder->unsynced_changes.clear();
  return {};
}

io::Space SimDisk::space(const std::string& path) {
  const int64_t capacity = volume_of(path).capacity;
  if (!reach(path) || capacity < 0) return {};
  return {capacity, static_cast<int64_t>(free_bytes(path))};
}

const std::string& SimDisk::mount_of(const std::string& path) const {
  for (auto volume = volumes_.rbegin(); volume != volumes_.rend(); ++volume) {
    const std::string& mount = volume->first;
    if (path.starts_with(mount) && (path.size() == mount.size() || path[mount.size()] == '/')) return mount;
  }
  return volumes_.find("/")->first;
}

int64_t SimDisk::bytes_under(const Node& folder, const std::string& path) const {
  int64_t bytes = 0;
  for (const auto& [name, child] : folder.names) {
    bytes += static_cast<int64_t>(child->allocated());
    if (!child->is_folder) continue;
    const std::string inner = fmt::format("{}/{}", path == "/" ? "" : path, name);
    if (!volumes_.contains(inner)) bytes += bytes_under(*child, inner);
  }
  return bytes;
}

int64_t SimDisk::used_bytes(const std::string& path) const {
  const std::string& mount = mount_of(path);
  const auto top = find(mount);
  if (!top) return 0;
  int64_t bytes = bytes_under(*top, mount);
  std::set<const Node*> counted;
  for (const SimFile* file : open_) {
    if (mount_of(file->path()) == mount && !top->holds(file->node()) && counted.insert(&file->node()).second)
      bytes += static_cast<int64_t>(file->node().allocated());
  }
  return bytes;
}

uint64_t SimDisk::free_bytes(const std::string& path) {
  const Volume& volume = volume_of(path);
  if (volume.capacity < 0) return INT64_MAX;
  return std::max<int64_t>(volume.capacity - volume.foreign_bytes - used_bytes(path), 0);
}

void SimDisk::fill(const std::string& folder, int64_t bytes_left) {
  Volume& filled = volume(folder);
  filled.capacity = used_bytes(folder) + bytes_left;
}

bool SimDisk::has_hung_volume() const {
  return std::ranges::any_of(volumes_,
                             [](const auto& each) { return each.second.state == Volume::State::hung; });
}

void SimDisk::flip_bit(const std::string& path, uint64_t position, int bit) {
  const auto file = find(path);
  MILLRACE_CHECK(file && position < file->bytes.size());
  uint8_t& byte = file->decay.try_emplace(position, file->bytes[position]).first->second;
  byte ^= static_cast<uint8_t>(1U << bit);
  if (byte == file->bytes[position]) file->decay.erase(position);
}

void SimDisk::drop_cache() { root_->drop_cache(); }

std::shared_ptr<const StoredFile> SimDisk::peek(const std::string& path) const { return find(path); }

std::vector<std::string> SimDisk::names_in(const std::string& folder) const {
  std::vector<std::string> names;
  if (const auto node = find(folder)) {
    for (const auto& [name, child] : node->names) names.push_back(name);
  }
  return names;
}

void SimDisk::lose_power() {
  ++name_changes_;
  lose_power(*root_);
  drop_cache();
}

void SimDisk::lose_power(Node& node) {
  for (const Node::Names& change : std::exchange(node.unsynced_changes, {})) {
    if (random_.below(2) == 0) Node::apply(change, node.synced_names);
  }
  node.names = node.synced_names;
  for (const auto& [name, child] : node.names) lose_power(*child);

  if (node.bytes == node.synced_bytes) return;
  if (random_.below(4) == 0) node.bytes = node.synced_bytes;
  tears_writes ? tear(node) : lose_tail(node);
  node.resize(node.bytes.size());
  node.agreed = 0;
  node.sync();
}

void SimDisk::lose_tail(Node& file) {
  const auto safe =
      static_cast<size_t>(std::ranges::mismatch(file.bytes, file.synced_bytes).in1 - file.bytes.begin());
  file.bytes.resize(safe + random_.below(file.bytes.size() - safe + 1));
  if (file.bytes.size() > safe && random_.below(3) == 0) {
    const size_t hole = safe + random_.below(file.bytes.size() - safe);
    std::fill_n(file.bytes.data() + hole, std::min<size_t>(64, file.bytes.size() - hole), 0);
  }
}

// Small sectors tear the small batches of a test as real ones tear large batches.
void SimDisk::tear(Node& file) {
  const size_t sector = random_.below(2) == 0 ? 512 : 32;
  const size_t least = std::min(file.bytes.size(), file.synced_bytes.size());
  if (random_.below(2) == 0) file.bytes.resize(least + random_.below(file.bytes.size() - least + 1));
  const uint64_t torn_one_in = 1 + random_.below(8);
  const Bytes whole = file.bytes;
  for (size_t start = 0; start < file.bytes.size(); start += sector) {
    if (start + sector <= file.agreed || random_.below(torn_one_in) != 0) continue;
    const bool garbage = random_.below(3) == 0;
    for (size_t position = start; position < std::min(start + sector, file.bytes.size()); ++position) {
      const bool is_new = position >= file.synced_bytes.size();
      file.bytes[position] =
          garbage && is_new ? static_cast<uint8_t>(random_.next()) : file.synced_byte(position);
    }
  }
  if (file.bytes != whole) ++met.torn_files;
}

}  // namespace millrace::sim
