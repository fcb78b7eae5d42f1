#include "cli/metadata.h"

#include <cstdio>

#include "base/log.h"
#include "broker/data_folder.h"
#include "cli/metadata_text.h"
#include "config/load.h"
#include "io/real/process.h"
#include "io/real/real_runtime.h"
#include "metadata/embedded/store.h"
#include "metadata/zookeeper/tools.h"

namespace millrace::cli {
namespace {

using metadata::View;
using metadata::zookeeper::Stored;
using Printed = io::Task<Result<std::string>>;

constexpr size_t kMaxSettingsFileBytes = 1 << 20;

// The login comes as a broker's does, and never from a flag, which every user of the machine could see.
Result<metadata::ZooKeeperSettings> settings_of(const MetadataOptions& options) {
  config::Sources sources{.environment = io::environment()};
  if (options.config) {
    MILLRACE_TRY_VALUE(text, io::read_text(*options.config, kMaxSettingsFileBytes));
    sources.file = {*options.config, std::move(text)};
  }
  MILLRACE_TRY_VALUE(login, config::load_zookeeper_login(sources));
  return metadata::ZooKeeperSettings{.connect = options.zookeeper.value_or(""),
                                     .patience = std::chrono::seconds(10),
                                     .digest = std::move(login.digest),
                                     .set_acl = login.set_acl};
}

// A backup, a member's data folder or a single node's.
Result<View> read_path(io::Disk& disk, const std::string& path) {
  const bool single = metadata::is_single_node_folder(disk, path);
  const bool member = metadata::is_member_folder(disk, path);
  if (!single && !member && disk.list(path))
    return fail(Errc::not_found, "{} holds no Millrace metadata", path);
  MILLRACE_TRY_VALUE(file, single
                               ? metadata::read_embedded_store(disk, path)
                               : metadata::read_view_file(disk, member ? metadata::cache_path(path) : path));
  return std::move(file.view);
}

io::Task<Result<Stored>> read_chosen(io::Runtime& runtime, const MetadataOptions& options) {
  if (options.zookeeper) {
    const auto settings = settings_of(options);
    if (!settings) co_return fail(settings.error());
    co_return co_await metadata::zookeeper::read_stored(runtime, *settings);
  }
  if (!options.from)
    co_return fail(Errc::invalid_request, "say where the metadata is, with --zookeeper or --from");
  auto view = read_path(runtime.disk, *options.from);
  if (!view) co_return fail(view.error());
  if (!view->position.index.valid())
    co_return fail(Errc::not_found, "{} holds no metadata yet", *options.from);
  co_return Stored{std::move(*view), {}};
}

Printed dump(io::Runtime& runtime, const MetadataOptions& options) {
  MILLRACE_ZK_TRY_VALUE(stored, read_chosen(runtime, options));
  co_return describe_metadata(stored.view, stored.claim);
}

Printed backup(io::Runtime& runtime, const MetadataOptions& options) {
  if (runtime.disk.exists(options.file)) {
    const auto earlier = metadata::read_view_file(runtime.disk, options.file);
    if (!earlier || earlier->node.valid()) {
      co_return fail(Errc::already_exists, "{} exists and is not a backup: choose another name",
                     options.file);
    }
  }
  MILLRACE_ZK_TRY_VALUE(stored, read_chosen(runtime, options));
  const Result<> written = metadata::write_view_file(runtime.disk, options.file, {BrokerId(), stored.view});
  if (!written) co_return fail(written.error());
  co_return fmt::format("Backed up {}.\n", summarise_metadata(stored.view));
}

Printed restore(io::Runtime& runtime, const MetadataOptions& options) {
  std::vector<View> sources;
  for (const std::string& path : options.sources) {
    auto view = read_path(runtime.disk, path);
    if (!view) co_return fail(view.error());
    sources.push_back(std::move(*view));
  }
  const metadata::zookeeper::Overwrite overwrite{options.overwrite};
  const auto settings = settings_of(options);
  if (!settings) co_return fail(settings.error());
  MILLRACE_ZK_TRY_VALUE(view, metadata::zookeeper::restore(runtime, *settings, sources, overwrite));
  co_return fmt::format("Restored {}.\nA partition gets a leader once all of its replicas are running.\n",
                        summarise_metadata(view));
}

Printed migrate(io::Runtime& runtime, const MetadataOptions& options) {
  if (!runtime.disk.exists(options.folder + "/metadata")) {
    co_return fail(Errc::not_found, "{} holds no Millrace metadata", options.folder);
  }
  const auto lock = broker::claim_data_folder(runtime.disk, options.folder);
  if (!lock && lock.error().code == Errc::in_use) {
    co_return fail(Errc::in_use, "a broker is running on {}: stop it first", options.folder);
  }
  if (!lock) co_return fail(lock.error());
  const auto settings = settings_of(options);
  if (!settings) co_return fail(settings.error());
  MILLRACE_ZK_TRY_VALUE(view, metadata::zookeeper::migrate(runtime, *settings, options.folder));
  co_return fmt::format("Migrated {}.\nStart the broker with zookeeper.connect={}\n",
                        summarise_metadata(view), log::printable(settings->connect));
}

Printed choose(io::Runtime& runtime, const MetadataOptions& options) {
  switch (options.action) {
    case MetadataOptions::Action::backup:
      return backup(runtime, options);
    case MetadataOptions::Action::restore:
      return restore(runtime, options);
    case MetadataOptions::Action::migrate:
      return migrate(runtime, options);
    case MetadataOptions::Action::dump:
      break;
  }
  return dump(runtime, options);
}

io::Task<> keep(Printed task, Result<std::string>& text) { text = co_await task; }

}  // namespace

Result<> run_metadata(const MetadataOptions& options) {
  io::RealRuntime runtime(1);
  Result<std::string> text;
  runtime.block_on(runtime.get().control, keep(choose(runtime.get(), options), text));
  MILLRACE_TRY(text);
  if (std::fwrite(text->data(), 1, text->size(), stdout) == text->size() && std::fflush(stdout) == 0)
    return {};
  return fail(Errc::io_failure, "cannot write to standard output");
}

}  // namespace millrace::cli
