#include "io/real/zookeeper_handle.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include <zookeeper/zookeeper.h>

namespace millrace::io {

// Owns the calls in flight, because a handle that is closing may drop their completions. Any thread.
class ZooKeeperHandle::Calls {
 public:
  template <typename Call, typename... Fields>
  Call* add(Fields... fields) {
    auto call = std::make_shared<Call>(this, std::move(fields)...);
    const std::scoped_lock lock(mutex_);
    calls_.emplace(call.get(), call);
    return call.get();
  }

  std::shared_ptr<void> take(const void* call) {
    const std::scoped_lock lock(mutex_);
    taken_.notify_all();
    return std::move(calls_.extract(call).mapped());
  }

  void wait_for_all(Millis limit) {
    std::unique_lock lock(mutex_);
    taken_.wait_for(lock, limit, [this] { return calls_.empty(); });
  }

 private:
  std::mutex mutex_;
  std::condition_variable taken_;
  std::map<const void*, std::shared_ptr<void>> calls_;
};

namespace {

using Node = ZooKeeper::Node;
using Operation = ZooKeeper::Operation;
using Rejection = ZooKeeper::Rejection;

// By default the library resolves every name on each turn of its I/O loop.
constexpr int kResolveEveryMs = 30'000;
constexpr Millis kLongestWaitBeforeClose{500};

std::unexpected<Error> failure(int code) {
  switch (code) {
    case ZBADARGUMENTS:
      return fail(Errc::invalid_request, "ZooKeeper does not accept that path");
    case ZNOAUTH:
      return fail(Errc::unauthorized, "ZooKeeper denies access");
    case ZAUTHFAILED:
    case ZSESSIONCLOSEDREQUIRESASLAUTH:
      return fail(Errc::io_failure, "ZooKeeper demands a kind of login that Millrace lacks; allow digest");
    default:
      return fail(Errc::connection_closed, "ZooKeeper: {}", zerror(code));
  }
}

std::optional<Rejection::Cause> rejection_cause(int code) {
  switch (code) {
    case ZNONODE:
      return Rejection::Cause::no_node;
    case ZNODEEXISTS:
      return Rejection::Cause::node_exists;
    case ZBADVERSION:
      return Rejection::Cause::bad_version;
    case ZNOTEMPTY:
      return Rejection::Cause::not_empty;
    default:
      return std::nullopt;
  }
}

template <typename Call>
std::shared_ptr<Call> take_back(const void* context) {
  return std::static_pointer_cast<Call>(static_cast<const Call*>(context)->owner->take(context));
}

struct GetCall {
  ZooKeeperHandle::Calls* owner;
  ZooKeeperHandle::Reply<std::optional<Node>> reply;
  int64_t session;

  static void complete(int code, const char* data, int size, const Stat* stat, const void* context) {
    const auto call = take_back<GetCall>(context);
    if (code == ZNONODE) return call->reply(std::optional<Node>());
    if (code != ZOK) return call->reply(failure(code));
    Node node{.version = stat->version, .ours = stat->ephemeralOwner == call->session};
    if (size > 0) node.data.assign(data, data + size);
    call->reply(std::optional(std::move(node)));
  }
};

struct ChildrenCall {
  ZooKeeperHandle::Calls* owner;
  ZooKeeperHandle::Reply<std::vector<std::string>> reply;

  static void complete(int code, const String_vector* found, const void* context) {
    const auto call = take_back<ChildrenCall>(context);
    if (code != ZOK && code != ZNONODE) return call->reply(failure(code));
    std::vector<std::string> names;
    if (code == ZOK) names.assign(found->data, found->data + found->count);
    std::ranges::sort(names);
    call->reply(std::move(names));
  }
};

struct MultiCall {
  ZooKeeperHandle::Calls* owner;
  ZooKeeperHandle::Reply<std::optional<Rejection>> reply;
  std::vector<zoo_op_result_t> results;  // The library writes here until the completion.

  static void complete(int code, const void* context) {
    const auto call = take_back<MultiCall>(context);
    if (code == ZOK) return call->reply(std::optional<Rejection>());
    for (size_t i = 0; i < call->results.size() && rejection_cause(code); ++i) {
      if (const auto cause = rejection_cause(call->results[i].err)) {
        return call->reply(std::optional(Rejection{i, *cause}));
      }
    }
    call->reply(failure(code));
  }
};

struct AclCall {
  ZooKeeperHandle::Calls* owner;
  ZooKeeperHandle::Reply<void> reply;

  static void complete(int code, const void* context) {
    const auto call = take_back<AclCall>(context);
    if (code != ZOK && code != ZNONODE) return call->reply(failure(code));
    call->reply({});
  }
};

bool is_within(std::string_view path, std::string_view top) {
  return !top.empty() && path.starts_with(top) && (path.size() == top.size() || path[top.size()] == '/');
}

zoo_op_t to_library(const Operation& operation, const ACL_vector& acl) {
  zoo_op_t op{};
  const char* path = operation.path.c_str();
  const char* data = operation.data.empty() ? "" : as_text(operation.data).data();
  const auto size = static_cast<int>(operation.data.size());
  switch (operation.kind) {
    case Operation::Kind::check:
      zoo_check_op_init(&op, path, operation.version);
      break;
    case Operation::Kind::set:
      zoo_set_op_init(&op, path, data, size, operation.version, nullptr);
      break;
    case Operation::Kind::remove:
      zoo_delete_op_init(&op, path, operation.version);
      break;
    case Operation::Kind::create:
    case Operation::Kind::create_ephemeral:
      const int mode = operation.kind == Operation::Kind::create ? ZOO_PERSISTENT : ZOO_EPHEMERAL;
      zoo_create_op_init(&op, path, data, size, &acl, mode, nullptr, 0);
  }
  return op;
}

}  // namespace

std::unique_ptr<ZooKeeperHandle> ZooKeeperHandle::open(const ZooKeeperOptions& options, OnEvent on_event) {
  // Level 0 is silence. The library complains of every failed attempt, in places straight to standard
  // error, and its debug level reads freed memory.
  static std::once_flag silenced;
  std::call_once(silenced, [] { zoo_set_debug_level(static_cast<ZooLogLevel>(0)); });

  auto self = std::make_unique<ZooKeeperHandle>();
  self->calls_ = std::make_unique<Calls>();
  self->on_event_ = std::move(on_event);
  self->private_path_ = options.private_path;
  const auto timeout = static_cast<int>(std::chrono::duration_cast<Millis>(options.session_timeout).count());
  self->handle_ =
      zookeeper_init(options.hosts.c_str(), on_watch, timeout, nullptr, self.get(), ZOO_NO_LOG_CLIENTENV);
  if (self->handle_ == nullptr) return nullptr;
  zoo_set_servers_resolution_delay(self->handle_, kResolveEveryMs);
  // The handle keeps it, and sends it ahead of all calls on each connection.
  if (!options.digest.empty()) {
    zoo_add_auth(self->handle_, "digest", options.digest.data(), static_cast<int>(options.digest.size()),
                 nullptr, nullptr);
  }
  return self;
}

ZooKeeperHandle::~ZooKeeperHandle() {
  if (handle_ == nullptr) return;
  // The library leaks an answer that arrives while it closes.
  calls_->wait_for_all(kLongestWaitBeforeClose);
  zookeeper_close(handle_);
}

void ZooKeeperHandle::on_watch(_zhandle* /*handle*/, int type, int state, const char* /*path*/,
                               void* context) {
  const OnEvent& report = static_cast<ZooKeeperHandle*>(context)->on_event_;
  if (type != ZOO_SESSION_EVENT) return report(Event::node_changed);
  if (state == ZOO_CONNECTED_STATE) return report(Event::connected);
  const bool final = state == ZOO_EXPIRED_SESSION_STATE || state == ZOO_AUTH_FAILED_STATE;
  report(final ? Event::expired : Event::disconnected);
}

void ZooKeeperHandle::get(const std::string& path, ZooKeeper::Watch watch, Reply<std::optional<Node>> reply) {
  // Getting a missing node sets no watch; asking whether it exists always does.
  if (watch == ZooKeeper::Watch::yes) {
    zoo_aexists(handle_, path.c_str(), 1, [](int, const Stat*, const void*) {}, nullptr);
  }
  auto* call = calls_->add<GetCall>(std::move(reply), zoo_client_id(handle_)->client_id);
  const int code = zoo_aget(handle_, path.c_str(), 0, GetCall::complete, call);
  if (code != ZOK) take_back<GetCall>(call)->reply(failure(code));
}

void ZooKeeperHandle::children(const std::string& path, Reply<std::vector<std::string>> reply) {
  auto* call = calls_->add<ChildrenCall>(std::move(reply));
  const int code = zoo_aget_children(handle_, path.c_str(), 0, ChildrenCall::complete, call);
  if (code != ZOK) take_back<ChildrenCall>(call)->reply(failure(code));
}

void ZooKeeperHandle::multi(const std::vector<Operation>& operations, Reply<std::optional<Rejection>> reply) {
  std::vector<zoo_op_t> ops;
  ops.reserve(operations.size());
  for (const Operation& operation : operations) {
    const bool is_private = is_within(operation.path, private_path_);
    ops.push_back(to_library(operation, is_private ? ZOO_CREATOR_ALL_ACL : ZOO_OPEN_ACL_UNSAFE));
  }
  auto* call = calls_->add<MultiCall>(std::move(reply), std::vector<zoo_op_result_t>(ops.size()));
  const int code = zoo_amulti(handle_, static_cast<int>(ops.size()), ops.data(), call->results.data(),
                              MultiCall::complete, call);
  if (code != ZOK) take_back<MultiCall>(call)->reply(failure(code));
}

void ZooKeeperHandle::make_private(const std::string& path, Reply<void> reply) {
  auto* call = calls_->add<AclCall>(std::move(reply));
  const int code = zoo_aset_acl(handle_, path.c_str(), ZooKeeper::kAnyVersion, &ZOO_CREATOR_ALL_ACL,
                                AclCall::complete, call);
  if (code != ZOK) take_back<AclCall>(call)->reply(failure(code));
}

}  // namespace millrace::io
