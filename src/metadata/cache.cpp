#include "metadata/cache.h"

#include <string_view>

#include "io/files.h"
#include "metadata/embedded/store.h"

namespace millrace::metadata {
namespace {

constexpr std::string_view kKind = "MRMV";
constexpr int16_t kVersion = 1;
constexpr size_t kHeaderSize = 4 + 8 + 4 + 8;

}  // namespace

std::string cache_path(const std::string& data_folder) { return data_folder + "/metadata/cache"; }

bool is_member_folder(io::Disk& disk, const std::string& data_folder) {
  return disk.exists(cache_path(data_folder));
}

Result<ViewFile> read_view_file(io::Disk& disk, const std::string& path) {
  MILLRACE_TRY_VALUE(sealed, io::read_sealed_file(disk, path, kKind, kVersion));
  const ByteView body = sealed.body;
  if (body.size() < kHeaderSize) return fail(Errc::corrupt_file, "{} is cut short", path);
  const Tail tail{.snapshot = Snapshot{.index = LogIndex(load_big_endian<int64_t>(&body[4])),
                                       .epoch = ControllerEpoch(load_big_endian<int32_t>(&body[12])),
                                       .records = to_bytes(body.subspan(kHeaderSize)),
                                       .chain = load_big_endian<uint64_t>(&body[16])}};
  auto view = advance(View(), tail);
  if (!view) return fail(view.error().code, "cannot read {}: {}", path, view.error().message);
  return ViewFile{BrokerId(load_big_endian<int32_t>(body.data())), std::move(*view)};
}

Result<> write_view_file(io::Disk& disk, const std::string& path, const ViewFile& contents) {
  const Snapshot snapshot = snapshot_of(contents.view);
  Bytes body;
  append_big_endian(body, contents.node.value);
  append_big_endian(body, snapshot.index.value);
  append_big_endian(body, snapshot.epoch.value);
  append_big_endian(body, snapshot.chain);
  body.insert(body.end(), snapshot.records.begin(), snapshot.records.end());
  return io::replace_file(disk, path, io::seal(kKind, kVersion, body), io::Readers::owner);
}

Result<View> load_cache(io::Disk& disk, const std::string& data_folder, BrokerId node) {
  if (is_single_node_folder(disk, data_folder)) {
    return fail(Errc::invalid_config,
                "{} belongs to a single node: unset zookeeper.connect, or run `millrace metadata migrate` to "
                "make it the first broker of a cluster",
                data_folder);
  }
  if (!is_member_folder(disk, data_folder)) return View();
  auto cache = read_view_file(disk, cache_path(data_folder));
  if (!cache && cache.error().code == Errc::corrupt_file) {
    return fail(Errc::corrupt_file, "{}; if ZooKeeper is sound, remove the file and it is fetched again",
                cache.error().message);
  }
  MILLRACE_TRY(cache);
  if (cache->node != node) {
    return fail(
        Errc::invalid_config,
        "{0} belongs to node {1}, but node.id is {2}: set node.id={1}, or set log.dirs to another folder",
        data_folder, cache->node, node);
  }
  return std::move(cache->view);
}

Result<> save_cache(io::Disk& disk, const std::string& data_folder, BrokerId node, const View& view) {
  const std::string path = cache_path(data_folder);
  if (!disk.exists(path)) MILLRACE_TRY(io::make_durable_folder(disk, io::parent_of(path)));
  return write_view_file(disk, path, {node, view});
}

}  // namespace millrace::metadata
