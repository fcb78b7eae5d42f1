#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/zookeeper.h"

struct _zhandle;  // NOLINT(bugprone-reserved-identifier): the library's name.

namespace millrace::io {

// One handle of the C library, and so at most one session. Every callback runs on the library's thread,
// with its own copy of the data, or at once if the library refuses the call.
class ZooKeeperHandle {
 public:
  enum class Event { connected, disconnected, expired, node_changed };
  using OnEvent = std::function<void(Event)>;
  template <typename T>
  using Reply = std::move_only_function<void(Result<T>)>;

  class Calls;

  // Blocks to resolve names. Null if none resolves.
  static std::unique_ptr<ZooKeeperHandle> open(const ZooKeeperOptions& options, OnEvent on_event);
  // Blocks, for seconds at worst. No callback runs afterwards, and calls in flight may get none.
  ~ZooKeeperHandle();

  void get(const std::string& path, ZooKeeper::Watch watch, Reply<std::optional<ZooKeeper::Node>> reply);
  void children(const std::string& path, Reply<std::vector<std::string>> reply);
  void multi(const std::vector<ZooKeeper::Operation>& operations,
             Reply<std::optional<ZooKeeper::Rejection>> reply);
  void make_private(const std::string& path, Reply<void> reply);

 private:
  static void on_watch(_zhandle* handle, int type, int state, const char* path, void* context);

  OnEvent on_event_;
  std::string private_path_;
  std::unique_ptr<Calls> calls_;
  _zhandle* handle_ = nullptr;
};

}  // namespace millrace::io
