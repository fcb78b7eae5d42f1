#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "io/future.h"

namespace millrace::io {

// A client of one ZooKeeper ensemble. It belongs to the loop that opened it, keeps reconnecting, and
// starts a new session when the old one is lost. Destroying it ends the session without blocking; calls
// in flight are then never answered.
//
// Calls take effect in order. Errc::connection_closed and Errc::timed_out leave the outcome unknown: such
// a write may even land later. A read may be stale, but never older than this client's last answered write.
// Errc::unauthorized is a node whose ACL does not admit this client.
class ZooKeeper {
 public:
  static constexpr int32_t kAnyVersion = -1;
  // A server drops the connection on a request of 1 MiB, so a larger multi is Errc::invalid_request.
  static constexpr size_t kMaxMultiBytes = size_t{512} * 1024;

  struct Node {
    Bytes data;
    int32_t version = 0;  // The number of times it was set.
    bool ours = false;    // An ephemeral of the present session.
  };

  struct Operation {
    enum class Kind : uint8_t { check, create, create_ephemeral, set, remove };

    Kind kind;
    std::string path;
    Bytes data;
    int32_t version = kAnyVersion;
  };

  // Why a multi changed nothing.
  struct Rejection {
    enum class Cause : uint8_t { no_node, node_exists, bad_version, not_empty };

    size_t operation;
    Cause cause;

    bool operator==(const Rejection&) const = default;
  };

  enum class Watch : bool { no, yes };

  virtual ~ZooKeeper() = default;

  // While this is false, calls fail at once.
  virtual bool connected() const = 0;

  // None if there is no such node. A watch reports once that the node was made, set or removed.
  virtual Future<Result<std::optional<Node>>> get(std::string path, Watch watch) = 0;
  // Sorted; empty if there is no such node.
  virtual Future<Result<std::vector<std::string>>> children(std::string path) = 0;
  // All of the operations or none. Even a rejected one passes through the ensemble's leader.
  virtual Future<Result<std::optional<Rejection>>> multi(std::vector<Operation> operations) = 0;
  // Leaves a node to the options' user alone. A node that is not there is no error.
  virtual Future<Result<>> make_private(std::string path) = 0;

 protected:
  static Result<> check_size(const std::vector<Operation>& operations) {
    constexpr size_t kFraming = 64;
    size_t size = 0;
    for (const Operation& operation : operations)
      size += kFraming + operation.path.size() + operation.data.size();
    if (size <= kMaxMultiBytes) return {};
    return fail(Errc::invalid_request, "a write of {} bytes is too large for ZooKeeper", size);
  }
};

struct ZooKeeperOptions {
  std::string hosts;  // host:port,host:port
  Duration session_timeout;
  Duration call_timeout;
  std::string digest;        // user:password, given to each session; if empty, the client is anonymous.
  std::string private_path;  // Nodes made at or below it are for that user alone; if empty, all are open.
};

class ZooKeeperConnector {
 public:
  virtual ~ZooKeeperConnector() = default;

  // On a loop; returns before it is connected. `on_event` runs on that loop when a watch fires and when
  // the connection comes or goes, which may have cost the watches. It must not destroy the client.
  virtual std::unique_ptr<ZooKeeper> open(ZooKeeperOptions options, Callback on_event) = 0;
};

}  // namespace millrace::io
