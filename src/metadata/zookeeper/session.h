#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/runtime.h"
#include "io/task.h"
#include "io/zookeeper.h"
#include "metadata/zookeeper/address.h"
#include "metadata/zookeeper/store.h"

namespace millrace::metadata::zookeeper {

using Node = io::ZooKeeper::Node;
using Operation = io::ZooKeeper::Operation;
using Rejection = io::ZooKeeper::Rejection;
using Watch = io::ZooKeeper::Watch;

// Calls on nodes below the root that are repeated, unchanged, until ZooKeeper answers. They end in
// Errc::timed_out when patience runs out. A write that is rejected may be the repeat of one that landed.
class Session {
 public:
  Session(io::Runtime& runtime, Address address, const ZooKeeperSettings& settings, io::Callback on_event);

  io::ZooKeeper& client() const { return *client_; }
  const std::string& root() const { return address_.root; }
  // Patience counts from here or from the latest answer, so waiting in a queue does not add to it.
  void asked_at(io::Instant when) { waiting_since_ = std::max(waiting_since_, when); }
  // Rises whenever a write may have left this process.
  uint64_t writes_sent() const { return writes_sent_; }

  io::Task<Result<std::optional<Node>>> get(const std::string& path, Watch watch = Watch::no);
  io::Task<Result<std::vector<std::optional<Node>>>> get_all(std::vector<std::string> paths,
                                                             Watch watch = Watch::no);
  io::Task<Result<std::vector<std::string>>> children(const std::string& path);
  io::Task<Result<std::optional<Rejection>>> write(std::vector<Operation> operations);
  // Later reads see all that was committed before this. ZooKeeper's own sync does not promise that.
  io::Task<Result<>> barrier();
  io::Task<Result<>> make_chroot();
  // With zookeeper.set.acl, brings the nodes that exist under the ACL that new ones get. Once is enough.
  io::Task<Result<>> make_tree_private();

 private:
  template <typename T, typename Call>
  io::Task<Result<T>> persist(Call call);
  io::Task<Result<>> make_private(std::vector<std::string> paths);
  Error explain_denial() const;

  io::Clock& clock_;
  const Address address_;
  const io::Duration patience_;
  const std::string user_;    // Of the digest; empty without one.
  bool may_have_open_nodes_;  // That are still to be made private.
  io::Instant waiting_since_;
  uint64_t writes_sent_ = 0;
  std::unique_ptr<io::ZooKeeper> client_;
};

}  // namespace millrace::metadata::zookeeper

// MILLRACE_TRY and MILLRACE_TRY_VALUE, for a coroutine that awaits a Result.
#define MILLRACE_ZK_TRY(awaited)                                                            \
  do {                                                                                      \
    if (auto tried = co_await (awaited); !tried) co_return ::millrace::fail(tried.error()); \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator.
#define MILLRACE_ZK_TRY_VALUE(name, awaited)                                        \
  auto name##_result = co_await (awaited);                                          \
  if (!name##_result) co_return ::millrace::fail(std::move(name##_result.error())); \
  auto& name = *name##_result
// NOLINTEND(bugprone-macro-parentheses)
