#include "io/files.h"

#include "base/check.h"
#include "base/crc32c.h"

namespace millrace::io {
namespace {

constexpr size_t kKindSize = 4;
constexpr size_t kHeaderSize = kKindSize + sizeof(int16_t);
constexpr size_t kChecksumSize = sizeof(uint32_t);

}  // namespace

std::string parent_of(const std::string& path) {
  const size_t slash = path.find_last_of('/', path.find_last_not_of('/'));
  if (slash == std::string::npos) return ".";
  return slash == 0 ? "/" : path.substr(0, slash);
}

Result<Bytes> read_file(Disk& disk, const std::string& path) {
  MILLRACE_TRY_VALUE(file, disk.open(path, OpenMode::read));
  MILLRACE_TRY_VALUE(size, file->size());
  Bytes contents(size);
  MILLRACE_TRY_VALUE(count, file->read_at(0, contents));
  contents.resize(count);
  return contents;
}

Result<> replace_file(Disk& disk, const std::string& path, ByteView contents, Readers readers) {
  const std::string temporary = path + ".tmp";
  MILLRACE_TRY_VALUE(file, readers == Readers::owner ? disk.open_private(temporary, OpenMode::replace)
                                                     : disk.open(temporary, OpenMode::replace));
  MILLRACE_TRY(file->write_at(0, contents));
  MILLRACE_TRY(file->sync());
  MILLRACE_TRY(disk.rename(temporary, path));
  return disk.sync_folder(parent_of(path));
}

Result<> make_durable_folder(Disk& disk, const std::string& path) {
  if (disk.exists(path)) return {};
  const std::string parent = parent_of(path);
  if (parent != path) MILLRACE_TRY(make_durable_folder(disk, parent));
  MILLRACE_TRY(disk.make_folder(path));
  return disk.sync_folder(parent);
}

Bytes seal(std::string_view kind, int16_t version, ByteView body) {
  MILLRACE_CHECK(kind.size() == kKindSize);
  Bytes out = to_bytes(as_bytes(kind));
  append_big_endian(out, version);
  out.insert(out.end(), body.begin(), body.end());
  append_big_endian(out, crc32c(out));
  return out;
}

Result<Sealed> read_sealed_file(Disk& disk, const std::string& path, std::string_view kind,
                                int16_t newest_version) {
  MILLRACE_TRY_VALUE(contents, read_file(disk, path));
  if (contents.size() < kHeaderSize + kChecksumSize || !as_text(contents).starts_with(kind)) {
    return fail(Errc::corrupt_file, "{} is damaged, or was not written by Millrace", path);
  }
  const ByteView covered = ByteView(contents).first(contents.size() - kChecksumSize);
  if (crc32c(covered) != load_big_endian<uint32_t>(contents.data() + covered.size())) {
    return fail(Errc::corrupt_file, "{} is damaged: its checksum does not match", path);
  }
  const auto version = load_big_endian<int16_t>(contents.data() + kKindSize);
  if (version > newest_version) {
    return fail(Errc::unsupported,
                "{} has format version {} and this Millrace reads up to {}: run a newer one", path, version,
                newest_version);
  }
  return Sealed{version, to_bytes(covered.subspan(kHeaderSize))};
}

}  // namespace millrace::io
