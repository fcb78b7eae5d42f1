#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"
#include "io/disk.h"

// Whole small files. All of these block.
namespace millrace::io {

std::string parent_of(const std::string& path);

Result<Bytes> read_file(Disk& disk, const std::string& path);

enum class Readers { all, owner };

// Durable on return. After a crash `path` holds the old bytes or the new; `path`.tmp may be left over.
Result<> replace_file(Disk& disk, const std::string& path, ByteView contents, Readers readers = Readers::all);

// Makes the folder and any missing parents, durably.
Result<> make_durable_folder(Disk& disk, const std::string& path);

// The envelope of Millrace's own files: 4 bytes that name the kind, an int16 version, the body, and
// a CRC-32C of all that.
struct Sealed {
  int16_t version = 0;
  Bytes body;
};

Bytes seal(std::string_view kind, int16_t version, ByteView body);

// Errc::not_found, Errc::corrupt_file, or Errc::unsupported for a version above `newest_version`.
Result<Sealed> read_sealed_file(Disk& disk, const std::string& path, std::string_view kind,
                                int16_t newest_version);

}  // namespace millrace::io
