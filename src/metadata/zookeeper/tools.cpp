#include "metadata/zookeeper/tools.h"

#include <algorithm>

#include "metadata/cache.h"
#include "metadata/embedded/store.h"
#include "metadata/recovery.h"
#include "metadata/zookeeper/reader.h"

namespace millrace::metadata::zookeeper {
namespace {

Result<std::unique_ptr<Session>> open_session(io::Runtime& runtime, const ZooKeeperSettings& settings) {
  MILLRACE_TRY_VALUE(address, parse_address(settings.connect));
  return std::make_unique<Session>(runtime, std::move(address), settings, [] {});
}

io::Task<Result<Stored>> read_after(Session& session, View view) {
  MILLRACE_ZK_TRY(session.barrier());
  MILLRACE_ZK_TRY_VALUE(tail, read_tail(session, view.position));
  auto advanced = advance(std::move(view), tail);
  if (!advanced) co_return fail(advanced.error());
  co_return Stored{std::move(*advanced), tail.claim};
}

Result<View> newest_of(const std::vector<View>& sources) {
  const auto newest =
      std::ranges::max_element(sources, {}, [](const View& view) { return view.position.index; });
  if (newest == sources.end() || !newest->position.index.valid()) {
    return fail(Errc::invalid_request, "there is no metadata to restore from");
  }
  const std::string& cluster = newest->image->cluster_id();
  for (const View& view : sources) {
    if (view.position.index.valid() && view.image->cluster_id() != cluster) {
      return fail(Errc::invalid_request, "the sources are of different clusters, {} and {}", cluster,
                  view.image->cluster_id());
    }
  }
  return *newest;
}

// What is about to be replaced, as far as it can be read: no counter may fall below it.
io::Task<Result<View>> read_replaced(Session& session) {
  const auto stored = co_await read_after(session, View());
  if (!stored && stored.error().code == Errc::timed_out) co_return fail(stored.error());
  View view = stored ? stored->view : View();
  if (const auto roots = co_await read_roots(session)) {
    view.position = roots->head.last;
    view.epoch = roots->controller.claim.epoch;
  }
  co_return view;
}

}  // namespace

io::Task<Result<Stored>> read_stored(io::Runtime& runtime, ZooKeeperSettings settings) {
  const auto session = open_session(runtime, settings);
  if (!session) co_return fail(session.error());
  auto stored = co_await read_after(**session, View());
  if (!stored || stored->view.position.index.valid()) co_return stored;
  co_return fail(Errc::not_found, "ZooKeeper holds no metadata under {}", (*session)->root());
}

io::Task<Result<View>> restore(io::Runtime& runtime, ZooKeeperSettings settings, std::vector<View> sources,
                               Overwrite overwrite) {
  const auto source = newest_of(sources);
  if (!source) co_return source;
  const auto session = open_session(runtime, settings);
  if (!session) co_return fail(session.error());
  MILLRACE_ZK_TRY_VALUE(replaced, read_replaced(**session));
  sources.push_back(std::move(replaced));
  auto view = recovered_view(*source, sources, runtime.clock.wall_ms(), runtime.random.next());
  if (view) MILLRACE_ZK_TRY(install(**session, runtime.random, *view, overwrite));
  co_return view;
}

// The folder is marked before ZooKeeper is written, so that the two copies can never both move on. While
// it has both the mark and the log, it starts neither alone nor as a member.
io::Task<Result<View>> migrate(io::Runtime& runtime, ZooKeeperSettings settings, std::string data_folder) {
  io::Disk& disk = runtime.disk;
  const bool single = is_single_node_folder(disk, data_folder);
  if (!single && !is_member_folder(disk, data_folder)) {
    co_return fail(Errc::not_found, "{} holds no Millrace metadata", data_folder);
  }
  const auto own =
      single ? read_embedded_store(disk, data_folder) : read_view_file(disk, cache_path(data_folder));
  if (!own) co_return fail(own.error());
  const auto session = open_session(runtime, settings);
  if (!session) co_return fail(session.error());

  // Tells a refused login from a tree that lacks this node's history.
  MILLRACE_ZK_TRY((*session)->barrier());
  const auto copied = co_await read_after(**session, own->view);
  if (!copied && copied.error().code == Errc::timed_out) co_return fail(copied.error());
  if (!single) {
    if (copied) co_return own->view;
    co_return fail(
        Errc::invalid_request,
        "{} already belongs to a cluster whose metadata this ZooKeeper does not hold: see `millrace "
        "metadata restore`",
        data_folder);
  }
  if (!copied) MILLRACE_ZK_TRY(check_vacant(**session));
  if (auto marked = save_cache(disk, data_folder, own->node, own->view); !marked)
    co_return fail(marked.error());
  if (!copied) MILLRACE_ZK_TRY(install(**session, runtime.random, own->view, Overwrite::no));
  if (auto retired = retire_embedded_store(disk, data_folder); !retired) co_return fail(retired.error());
  co_return own->view;
}

}  // namespace millrace::metadata::zookeeper
