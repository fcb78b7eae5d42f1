#pragma once

#include <map>
#include <string>

#include "io/disk.h"

namespace millrace::storage::offline {

// Refuses every change, so that code which mends what it reads can be used only to look.
class ReadOnlyDisk final : public io::Disk {
 public:
  explicit ReadOnlyDisk(io::Disk& disk) : disk_(disk) {}

  // From now on `to` reads as if `from` had been renamed to it.
  void pretend_renamed(const std::string& from, const std::string& to) { renamed_[to] = from; }

  Result<std::shared_ptr<io::File>> open(const std::string& path, io::OpenMode mode) override {
    if (mode != io::OpenMode::read) return refuse(path);
    return disk_.open(actual(path), mode);
  }
  bool exists(const std::string& path) override { return disk_.exists(actual(path)); }
  Result<std::vector<io::FolderEntry>> list(const std::string& folder) override { return disk_.list(folder); }

  Result<std::shared_ptr<io::File>> lock(const std::string& path) override { return refuse(path); }
  Result<> make_folder(const std::string& path) override { return refuse(path); }
  Result<> rename(const std::string& from, const std::string& /*to*/) override { return refuse(from); }
  Result<> remove(const std::string& path) override { return refuse(path); }
  Result<> sync_folder(const std::string& path) override { return refuse(path); }

 private:
  // As a full disk, which is the one failure that readers carry on after.
  static std::unexpected<Error> refuse(const std::string& path) {
    return fail(Errc::no_space, "{} is only being read", path);
  }
  const std::string& actual(const std::string& path) const {
    const auto found = renamed_.find(path);
    return found == renamed_.end() ? path : found->second;
  }

  io::Disk& disk_;
  std::map<std::string, std::string> renamed_;
};

}  // namespace millrace::storage::offline
