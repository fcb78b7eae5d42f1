#pragma once

#include "io/disk.h"

namespace millrace::io {

class PosixDisk final : public Disk {
 public:
  Result<std::shared_ptr<File>> open(const std::string& path, OpenMode mode) override;
  Result<std::shared_ptr<File>> open_private(const std::string& path, OpenMode mode) override;
  Result<std::shared_ptr<File>> lock(const std::string& path) override;
  bool exists(const std::string& path) override;
  Result<std::vector<FolderEntry>> list(const std::string& folder) override;
  Result<> make_folder(const std::string& path) override;
  Result<> rename(const std::string& from, const std::string& to) override;
  Result<> remove(const std::string& path) override;
  Result<> sync_folder(const std::string& path) override;
  Space space(const std::string& path) override;
};

}  // namespace millrace::io
