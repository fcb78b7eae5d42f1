#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "io/disk.h"
#include "io/random.h"

namespace millrace::sim {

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

  explicit SimDisk(io::Random& random);

  // Each file keeps its synced bytes and a random part of the rest, perhaps with a stretch of zeros.
  // Each folder keeps its synced names; each later change to it may or may not have happened.
  void lose_power();
  size_t open_files() const { return open_files_; }

  Result<std::shared_ptr<io::File>> open(const std::string& path, io::OpenMode mode) override;
  Result<std::shared_ptr<io::File>> lock(const std::string& path) override;
  bool exists(const std::string& path) override { return find(path) != nullptr; }
  Result<std::vector<io::FolderEntry>> list(const std::string& folder) override;
  Result<> make_folder(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<> sync_folder(const std::string& path) override;

 private:
  struct Node;
  class SimFile;

  std::shared_ptr<Node> find(const std::string& path) const;
  Result<std::shared_ptr<Node>> find_folder(const std::string& path) const;
  Result<> attempt(Operation operation, const std::string& path) const;
  void lose_power(Node& node);

  io::Random& random_;
  std::shared_ptr<Node> root_;
  size_t open_files_ = 0;
};

}  // namespace millrace::sim
