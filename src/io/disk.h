#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace millrace::io {

// An open file, closed with its last owner. Any thread; every call may block. It stays readable after
// its name is removed. Errors name the path.
class File {
 public:
  virtual ~File() = default;

  // Reads less than `into` only at the end of the file.
  virtual Result<size_t> read_at(uint64_t position, MutableBytes into) = 0;
  // As read_at(), but stops where it would have to wait for the disk. Safe on a loop.
  virtual size_t read_cached_at(uint64_t position, MutableBytes into) = 0;
  // Whether reading the range would not wait for the disk. Safe on a loop.
  virtual bool is_cached(uint64_t position, uint64_t size) = 0;

  // All of the parts, in as few calls as the kernel allows. After an error some may have been written.
  virtual Result<> write_at(uint64_t position, std::span<const ByteView> parts) = 0;
  Result<> write_at(uint64_t position, ByteView bytes) { return write_at(position, std::span(&bytes, 1)); }

  virtual Result<uint64_t> size() = 0;
  // Also gives back space that was preallocated past `size`.
  virtual Result<> truncate(uint64_t size) = 0;
  // fdatasync. After a failure the kernel may have dropped the data: never retry and believe.
  virtual Result<> sync() = 0;

  // Reserves space without changing the size. Best effort.
  virtual void preallocate(uint64_t position, uint64_t size) = 0;
  // Starts writing the range out and, with `wait`, waits for that. Not durability; but an error here
  // is reported only once, so it counts as a failed sync.
  virtual Result<> write_behind(uint64_t position, uint64_t size, bool wait) = 0;
  // Gives the range's clean pages back to the kernel.
  virtual void release_cache(uint64_t position, uint64_t size) = 0;
};

// Bytes that are sent by reference. They must never be overwritten.
struct FileRange {
  std::shared_ptr<File> file;
  uint64_t position = 0;
  uint64_t size = 0;
};

enum class OpenMode {
  read,    // It must exist.
  write,   // For reading and writing; made if missing.
  replace  // As write, and emptied.
};

struct FolderEntry {
  std::string name;
  bool is_folder = false;
};

struct Space {
  int64_t total_bytes = -1;  // -1: not known.
  int64_t usable_bytes = -1;
};

// Any thread; every call may block. A new, renamed or removed name is durable only after sync_folder()
// on the folder that holds it.
class Disk {
 public:
  virtual ~Disk() = default;

  // Errc::not_found if the file (to read) or its folder is missing.
  virtual Result<std::shared_ptr<File>> open(const std::string& path, OpenMode mode) = 0;
  // As open() to write, for a file that only its owner may read. One that exists is made so.
  virtual Result<std::shared_ptr<File>> open_private(const std::string& path, OpenMode mode) {
    return open(path, mode);
  }
  // As open() to write, and exclusive while the file is held; Errc::in_use if another holds it.
  virtual Result<std::shared_ptr<File>> lock(const std::string& path) = 0;
  virtual bool exists(const std::string& path) = 0;
  // Sorted by name.
  virtual Result<std::vector<FolderEntry>> list(const std::string& folder) = 0;
  // With its parents; no error if it is there.
  virtual Result<> make_folder(const std::string& path) = 0;
  virtual Result<> rename(const std::string& from, const std::string& to) = 0;
  // A file, or a folder and all in it; no error if it is missing.
  virtual Result<> remove(const std::string& path) = 0;
  virtual Result<> sync_folder(const std::string& path) = 0;
  // Of the file system that holds `path`.
  virtual Space space(const std::string& /*path*/) { return {}; }
};

}  // namespace millrace::io
