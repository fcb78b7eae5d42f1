#include "io/real/posix_disk.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <tuple>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/real/posix_file.h"

namespace millrace::io {
namespace {

namespace fs = std::filesystem;

Result<> outcome(const std::error_code& code, std::string_view action, const std::string& path) {
  if (!code) return {};
  errno = code.value();
  return system_error(action, path);
}

Result<std::shared_ptr<PosixFile>> open_file(const std::string& path, int flags, mode_t rights = 0644) {
  Descriptor descriptor(::open(path.c_str(), flags | O_CLOEXEC, rights));
  if (!descriptor) return system_error("open", path);
  return std::make_shared<PosixFile>(std::move(descriptor), path);
}

}  // namespace

Result<std::shared_ptr<File>> PosixDisk::open(const std::string& path, OpenMode mode) {
  if (mode == OpenMode::read) return open_file(path, O_RDONLY);
  return open_file(path, O_RDWR | O_CREAT | (mode == OpenMode::replace ? O_TRUNC : 0));
}

Result<std::shared_ptr<File>> PosixDisk::open_private(const std::string& path, OpenMode mode) {
  MILLRACE_TRY_VALUE(file,
                     open_file(path, O_RDWR | O_CREAT | (mode == OpenMode::replace ? O_TRUNC : 0), 0600));
  // Some file systems keep no modes, and a folder on one must still open.
  std::ignore = ::fchmod(file->descriptor(), 0600);
  return file;
}

Result<std::shared_ptr<File>> PosixDisk::lock(const std::string& path) {
  MILLRACE_TRY_VALUE(file, open_file(path, O_RDWR | O_CREAT));
  // Unlike flock, this kind also conflicts with the lock that a JVM takes.
  const struct flock whole_file{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(file->descriptor(), F_OFD_SETLK, &whole_file) != 0) return system_error("lock", path);
  return file;
}

bool PosixDisk::exists(const std::string& path) {
  // When in doubt say yes: opening it then reports the cause, and nothing is made in its place.
  return ::access(path.c_str(), F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

Result<std::vector<FolderEntry>> PosixDisk::list(const std::string& folder) {
  std::vector<FolderEntry> entries;
  std::error_code code, dangling_link;
  for (fs::directory_iterator next(folder, code); !code && next != fs::directory_iterator();
       next.increment(code)) {
    entries.push_back({next->path().filename(), next->is_directory(dangling_link)});
  }
  MILLRACE_TRY(outcome(code, "list", folder));
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

Result<> PosixDisk::make_folder(const std::string& path) {
  std::error_code code;
  fs::create_directories(path, code);
  return outcome(code, "make the folder", path);
}

Result<> PosixDisk::rename(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return system_error("rename", from);
  return {};
}

Result<> PosixDisk::remove(const std::string& path) {
  std::error_code code;
  fs::remove_all(path, code);
  return outcome(code, "remove", path);
}

Result<> PosixDisk::sync_folder(const std::string& path) {
  MILLRACE_TRY_VALUE(folder, open_file(path, O_RDONLY | O_DIRECTORY));
  if (::fsync(folder->descriptor()) != 0) return system_error("sync", path);
  return {};
}

Space PosixDisk::space(const std::string& path) {
  std::error_code code;
  const fs::space_info info = fs::space(path, code);
  return code ? Space() : Space{static_cast<int64_t>(info.capacity), static_cast<int64_t>(info.available)};
}

}  // namespace millrace::io
