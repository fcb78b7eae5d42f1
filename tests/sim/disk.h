#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/disk.h"
#include "io/random.h"

namespace millrace::sim {

// A file as a checker sees it, past all faults.
struct StoredFile {
  Bytes bytes;                        // As they were written.
  std::map<uint64_t, uint8_t> decay;  // What a read gives instead, by position. These are never cached.
};

// One file system: a folder and all in it, but for the volumes mounted there.
struct Volume {
  enum class State : uint8_t {
    working,
    read_only,
    failed,  // Every operation is an I/O error.
    hung     // Every operation blocks until the state changes. Only a Machine's disk can hang.
  };

  State state = State::working;
  // In bytes; -1 for no limit. Preallocated space counts, and so does a removed file while it is open.
  int64_t capacity = -1;
  int64_t foreign_bytes = 0;  // What other programs have taken of that.
  // So many of the next syncs that have bytes to write fail, as on Linux: later syncs succeed, and the bytes
  // can be read until drop_cache() or a power loss, but never reach the disk.
  int failing_syncs = 0;
};

// Files in memory that know which of their bytes and names have been synced. Paths are absolute.
class SimDisk final : public io::Disk {
 public:
  enum class Operation {
    open,
    read,
    write,
    truncate,
    sync,
    write_behind,
    make_folder,
    rename,
    remove,
    sync_folder
  };

  // Asked before each operation; an answer fails it. A failed write stores some of its bytes first.
  std::function<std::optional<Errc>(Operation, const std::string& path)> fault;
  // Whether files claim to be in the page cache.
  bool cached = true;
  // Whether a power loss also keeps unsynced sectors out of order, and fills some with zeros or garbage.
  bool tears_writes = false;
  size_t max_open_files = SIZE_MAX;
  // Blocks the caller for as long as the condition holds.
  std::function<void(const std::function<bool()>&)> block_while;

  // How often a fault had an effect.
  struct {
    uint64_t torn_files = 0, decayed_reads = 0, writes_without_space = 0;
  } met;

  explicit SimDisk(io::Random& random);

  // Each file keeps its synced bytes and a random part of the rest, perhaps with a stretch of zeros.
  // Each folder keeps its synced names; each later change to it may or may not have happened.
  void lose_power();
  size_t open_files() const { return open_.size(); }

  // Makes the folder a volume if it is none yet. The folder need not exist.
  Volume& volume(const std::string& folder) { return volumes_[folder]; }
  int64_t used_bytes(const std::string& path) const;  // Of the volume that holds it.
  // Shrinks the capacity until this many bytes are free.
  void fill(const std::string& folder, int64_t bytes_left = 0);
  bool has_hung_volume() const;

  // As rot does. The byte must exist.
  void flip_bit(const std::string& path, uint64_t position, int bit = 0);
  // What failed syncs dropped now reads as it is on the disk.
  void drop_cache();

  // These meet no fault and take no descriptor. Null or empty if it is missing.
  std::shared_ptr<const StoredFile> peek(const std::string& path) const;
  std::vector<std::string> names_in(const std::string& folder) const;
  // Rises whenever a name is made, moved or removed.
  uint64_t name_changes() const { return name_changes_; }

  Result<std::shared_ptr<io::File>> open(const std::string& path, io::OpenMode mode) override;
  Result<std::shared_ptr<io::File>> lock(const std::string& path) override;
  bool exists(const std::string& path) override;
  Result<std::vector<io::FolderEntry>> list(const std::string& folder) override;
  Result<> make_folder(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<> sync_folder(const std::string& path) override;
  io::Space space(const std::string& path) override;

 private:
  struct Node;
  class SimFile;

  std::shared_ptr<Node> find(const std::string& path) const;
  Result<std::shared_ptr<Node>> find_folder(const std::string& path) const;
  const std::string& mount_of(const std::string& path) const;
  Volume& volume_of(const std::string& path) { return volumes_[mount_of(path)]; }
  uint64_t free_bytes(const std::string& path);
  int64_t bytes_under(const Node& folder, const std::string& path) const;
  Result<> reach(const std::string& path);
  Result<> attempt(Operation operation, const std::string& path);
  void change(Node& folder, std::map<std::string, std::shared_ptr<Node>> names);
  void lose_power(Node& node);
  void lose_tail(Node& file);
  void tear(Node& file);

  io::Random& random_;
  std::shared_ptr<Node> root_;
  std::map<std::string, Volume> volumes_{{"/", {}}};
  std::list<const SimFile*> open_;
  uint64_t name_changes_ = 0;
};

}  // namespace millrace::sim
