#include "sim/disk.h"

#include <algorithm>

#include "io/files.h"

namespace millrace::sim {
namespace {

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

struct SimDisk::Node {
  using Names = std::map<std::string, std::shared_ptr<Node>>;

  bool is_folder = false;
  Bytes bytes, synced_bytes;
  size_t agreed = 0;  // The two are equal up to here, so a sync copies only the rest.
  std::weak_ptr<io::File> lock;
  Names names, synced_names;
  std::vector<Names> unsynced_changes;  // Each is atomic; a null node removes its name.

  static void apply(const Names& change, Names& to) {
    for (const auto& [name, node] : change) {
      to.erase(name);
      if (node) to[name] = node;
    }
  }

  void resize(size_t size) {
    bytes.resize(size);
    agreed = std::min(agreed, size);
  }

  void sync() {
    synced_bytes.resize(agreed);
    synced_bytes.insert(synced_bytes.end(), bytes.data() + agreed, bytes.data() + bytes.size());
    agreed = bytes.size();
  }

  void change(Names changed) {
    apply(changed, names);
    unsynced_changes.push_back(std::move(changed));
  }
};

class SimDisk::SimFile final : public io::File {
 public:
  SimFile(SimDisk& disk, std::shared_ptr<Node> node, std::string path)
      : disk_(disk), node_(std::move(node)), path_(std::move(path)) {
    ++disk_.open_files_;
  }
  ~SimFile() override { --disk_.open_files_; }

  Result<size_t> read_at(uint64_t position, MutableBytes into) override {
    MILLRACE_TRY(disk_.attempt(Operation::read, path_));
    if (position >= node_->bytes.size()) return 0;
    const size_t count = std::min(into.size(), node_->bytes.size() - position);
    std::copy_n(node_->bytes.data() + position, count, into.data());
    return count;
  }

  size_t read_cached_at(uint64_t position, MutableBytes into) override {
    return disk_.cached ? read_at(position, into).value_or(0) : 0;
  }

  bool is_cached(uint64_t, uint64_t) override { return disk_.cached; }

  Result<> write_at(uint64_t position, std::span<const ByteView> parts) override {
    Bytes all;
    for (ByteView part : parts) all.insert(all.end(), part.begin(), part.end());
    Result<> outcome = disk_.attempt(Operation::write, path_);
    if (!outcome && !all.empty()) all.resize(disk_.random_.below(all.size()));
    node_->bytes.resize(std::max(node_->bytes.size(), position + all.size()));
    node_->agreed = std::min(node_->agreed, position);
    std::copy(all.begin(), all.end(), node_->bytes.data() + position);
    return outcome;
  }

  Result<uint64_t> size() override { return node_->bytes.size(); }

  Result<> truncate(uint64_t size) override {
    MILLRACE_TRY(disk_.attempt(Operation::truncate, path_));
    node_->resize(size);
    return {};
  }

  Result<> sync() override {
    MILLRACE_TRY(disk_.attempt(Operation::sync, path_));
    node_->sync();
    return {};
  }

  void preallocate(uint64_t, uint64_t) override {}
  Result<> write_behind(uint64_t, uint64_t, bool) override {
    return disk_.attempt(Operation::write_behind, path_);
  }
  void release_cache(uint64_t, uint64_t) override {}

 private:
  SimDisk& disk_;
  std::shared_ptr<Node> node_;
  std::string path_;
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

Result<> SimDisk::attempt(Operation operation, const std::string& path) const {
  const std::optional<Errc> code = fault ? fault(operation, path) : std::nullopt;
  if (code) return fail(*code, "{}: injected fault", path);
  return {};
}

Result<std::shared_ptr<io::File>> SimDisk::open(const std::string& path, io::OpenMode mode) {
  MILLRACE_TRY(attempt(Operation::open, path));
  MILLRACE_TRY_VALUE(folder, find_folder(io::parent_of(path)));
  auto node = find(path);
  if (!node) {
    if (mode == io::OpenMode::read) return fail(Errc::not_found, "{}: no such file", path);
    node = std::make_shared<Node>();
    folder->change({{name_of(path), node}});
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
  MILLRACE_TRY_VALUE(node, find_folder(folder));
  std::vector<io::FolderEntry> entries;
  for (const auto& [name, child] : node->names) entries.push_back({name, child->is_folder});
  return entries;
}

Result<> SimDisk::make_folder(const std::string& path) {
  if (exists(path)) return {};
  MILLRACE_TRY(make_folder(io::parent_of(path)));
  MILLRACE_TRY(attempt(Operation::make_folder, path));
  find(io::parent_of(path))->change({{name_of(path), std::make_shared<Node>(true)}});
  return {};
}

Result<> SimDisk::rename(const std::string& from, const std::string& to) {
  MILLRACE_TRY(attempt(Operation::rename, from));
  MILLRACE_TRY_VALUE(source, find_folder(io::parent_of(from)));
  MILLRACE_TRY_VALUE(target, find_folder(io::parent_of(to)));
  const auto node = find(from);
  if (!node) return fail(Errc::not_found, "{}: no such file", from);
  if (const auto old = find(to); old && !old->names.empty())
    return fail(Errc::already_exists, "{} exists", to);
  if (source == target) {
    source->change({{name_of(from), nullptr}, {name_of(to), node}});
  } else {
    source->change({{name_of(from), nullptr}});
    target->change({{name_of(to), node}});
  }
  return {};
}

Result<> SimDisk::remove(const std::string& path) {
  MILLRACE_TRY(attempt(Operation::remove, path));
  if (exists(path)) find(io::parent_of(path))->change({{name_of(path), nullptr}});
  return {};
}

Result<> SimDisk::sync_folder(const std::string& path) {
  MILLRACE_TRY(attempt(Operation::sync_folder, path));
  MILLRACE_TRY_VALUE(folder, find_folder(path));
  folder->synced_names = folder->names;
  folder->unsynced_changes.clear();
  return {};
}

void SimDisk::lose_power() { lose_power(*root_); }

void SimDisk::lose_power(Node& node) {
  for (const Node::Names& change : std::exchange(node.unsynced_changes, {})) {
    if (random_.below(2) == 0) Node::apply(change, node.synced_names);
  }
  node.names = node.synced_names;
  for (const auto& [name, child] : node.names) lose_power(*child);

  if (node.bytes == node.synced_bytes) return;
  if (random_.below(4) == 0) node.bytes = node.synced_bytes;
  const auto changed =
      std::mismatch(node.bytes.begin(), node.bytes.end(), node.synced_bytes.begin(), node.synced_bytes.end());
  const auto safe = static_cast<size_t>(changed.first - node.bytes.begin());
  node.bytes.resize(safe + random_.below(node.bytes.size() - safe + 1));
  if (node.bytes.size() > safe && random_.below(3) == 0) {
    const size_t hole = safe + random_.below(node.bytes.size() - safe);
    std::fill_n(node.bytes.data() + hole, std::min<size_t>(64, node.bytes.size() - hole), 0);
  }
  node.agreed = 0;
  node.sync();
}

}  // namespace millrace::sim
