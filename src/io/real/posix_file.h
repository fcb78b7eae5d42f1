#pragma once

#include <atomic>
#include <string>

#include "io/disk.h"
#include "io/real/descriptor.h"

namespace millrace::io {

class PosixFile final : public File {
 public:
  PosixFile(Descriptor descriptor, std::string path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  int descriptor() const { return descriptor_.get(); }

  Result<size_t> read_at(uint64_t position, MutableBytes into) override;
  size_t read_cached_at(uint64_t position, MutableBytes into) override;
  bool is_cached(uint64_t position, uint64_t size) override;
  Result<> write_at(uint64_t position, std::span<const ByteView> parts) override;
  Result<uint64_t> size() override;
  Result<> truncate(uint64_t size) override;
  Result<> sync() override;
  void preallocate(uint64_t position, uint64_t size) override;
  Result<> write_behind(uint64_t position, uint64_t size, bool wait) override;
  void release_cache(uint64_t position, uint64_t size) override;

 private:
  Result<> note_lost_writes(Error error);

  Descriptor descriptor_;
  std::string path_;
  std::atomic<bool> lost_writes_ = false;
};

}  // namespace millrace::io
