#include "metadata/zookeeper/session.h"

#include "base/log.h"
#include "metadata/zookeeper/format.h"

namespace millrace::metadata::zookeeper {
namespace {

constexpr io::Millis kRetryAfter(25);
constexpr size_t kAclsAtOnce = 128;

}  // namespace

Session::Session(io::Runtime& runtime, Address address, const ZooKeeperSettings& settings,
                 io::Callback on_event)
    : clock_(runtime.clock),
      address_(std::move(address)),
      patience_(settings.patience),
      user_(settings.digest.substr(0, settings.digest.find(':'))),
      may_have_open_nodes_(settings.set_acl),
      waiting_since_(clock_.now()),
      client_(runtime.zookeeper->open({address_.hosts, settings.session_timeout, settings.patience / 2,
                                       settings.digest, settings.set_acl ? address_.root : ""},
                                      std::move(on_event))) {}

// Not Errc::unauthorized, which would tell a client that the fault is its own.
Error Session::explain_denial() const {
  const std::string who = user_.empty() ? "a client that does not log in"
                                        : fmt::format("user {} with this password", log::printable(user_));
  return fail(Errc::io_failure,
              "ZooKeeper denies {} to {}: set zookeeper.digest to the user:password that the cluster's "
              "brokers have",
              root(), who)
      .error();
}

template <typename T, typename Call>
io::Task<Result<T>> Session::persist(Call call) {
  for (;;) {
    Result<T> result = co_await call();
    if (!result && result.error().code == Errc::unauthorized) result = fail(explain_denial());
    if (result ||
        (result.error().code != Errc::connection_closed && result.error().code != Errc::timed_out)) {
      waiting_since_ = clock_.now();
      co_return result;
    }
    if (clock_.now() - waiting_since_ >= patience_) {
      co_return fail(Errc::timed_out, "ZooKeeper at {} cannot be reached ({})", address_.hosts,
                     result.error().message);
    }
    co_await io::sleep(kRetryAfter);
  }
}

io::Task<Result<std::optional<Node>>> Session::get(const std::string& path, Watch watch) {
  return persist<std::optional<Node>>(
      [this, path = root() + path, watch] { return client_->get(path, watch); });
}

io::Task<Result<std::vector<std::optional<Node>>>> Session::get_all(std::vector<std::string> paths,
                                                                    Watch watch) {
  std::vector<io::Future<Result<std::optional<Node>>>> asked;
  asked.reserve(paths.size());
  for (const std::string& path : paths) asked.push_back(client_->get(root() + path, watch));
  std::vector<std::optional<Node>> nodes;
  for (size_t i = 0; i < paths.size(); ++i) {
    auto node = co_await asked[i];
    if (!node) node = co_await get(paths[i], watch);
    if (!node) co_return fail(node.error());
    waiting_since_ = clock_.now();
    nodes.push_back(std::move(*node));
  }
  co_return nodes;
}

io::Task<Result<std::vector<std::string>>> Session::children(const std::string& path) {
  return persist<std::vector<std::string>>([this, path = root() + path] { return client_->children(path); });
}

io::Task<Result<std::optional<Rejection>>> Session::write(std::vector<Operation> operations) {
  for (Operation& operation : operations) operation.path.insert(0, root());
  return persist<std::optional<Rejection>>([this, operations = std::move(operations)] {
    if (client_->connected()) ++writes_sent_;
    return client_->multi(operations);
  });
}

io::Task<Result<>> Session::barrier() {
  MILLRACE_ZK_TRY(write({{Operation::Kind::check, ""}}));
  co_return Result<>();
}

io::Task<Result<>> Session::make_chroot() {
  for (size_t end = root().find('/', 1); end != std::string::npos; end = root().find('/', end + 1)) {
    const std::string path = root().substr(0, end);
    // Asked first, because creating needs a permission that an existing chroot's parent may withhold.
    MILLRACE_ZK_TRY_VALUE(node, persist<std::optional<Node>>([&] { return client_->get(path, Watch::no); }));
    if (node) continue;
    const std::vector<Operation> create{{Operation::Kind::create, path}};
    MILLRACE_ZK_TRY(persist<std::optional<Rejection>>([&] { return client_->multi(create); }));
  }
  co_return Result<>();
}

io::Task<Result<>> Session::make_private(std::vector<std::string> paths) {
  for (size_t first = 0; first < paths.size(); first += kAclsAtOnce) {
    std::vector<io::Future<Result<>>> asked;
    for (size_t i = first; i < std::min(first + kAclsAtOnce, paths.size()); ++i) {
      asked.push_back(client_->make_private(root() + paths[i]));
    }
    for (size_t i = 0; i < asked.size(); ++i) {
      const std::string path = root() + paths[first + i];
      if (!co_await asked[i]) MILLRACE_ZK_TRY(persist<void>([&] { return client_->make_private(path); }));
      waiting_since_ = clock_.now();
    }
  }
  co_return Result<>();
}

// A parent before its children are listed, so that no stranger can add one that is missed.
io::Task<Result<>> Session::make_tree_private() {
  if (!may_have_open_nodes_) co_return Result<>();
  MILLRACE_ZK_TRY(make_private(std::vector<std::string>(1)));
  for (const char* parent : {"", kLog, kParts}) {
    MILLRACE_ZK_TRY_VALUE(paths, children(parent));
    for (std::string& path : paths) path = fmt::format("{}/{}", parent, path);
    MILLRACE_ZK_TRY(make_private(std::move(paths)));
  }
  may_have_open_nodes_ = false;
  co_return Result<>();
}

}  // namespace millrace::metadata::zookeeper
