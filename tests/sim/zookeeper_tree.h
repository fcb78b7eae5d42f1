#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/zookeeper.h"

namespace millrace::sim {

// ZooKeeper's nodes as they were after each write, for stale reads and rollbacks. Writes count from 1.
class ZooKeeperTree {
 public:
  struct Node {
    Bytes data;
    int32_t version = 0;
    int64_t owner = 0;   // The session, for an ephemeral.
    std::string digest;  // Of the only user with any right to it; empty if it is open.
  };
  using Changes = std::map<std::string, std::optional<Node>>;

  int64_t now() const { return now_; }
  const Node* find(const std::string& path, int64_t at) const;
  bool changed_after(const std::string& path, int64_t at) const;
  std::vector<std::string> paths(const std::string& prefix, int64_t at) const;
  std::vector<std::string> children(const std::string& path, int64_t at) const;

  // Whether there is no such node, or the client may use it.
  bool admits(const std::string& path, const io::ZooKeeperOptions& client) const;
  bool admits(const io::ZooKeeper::Operation& operation, const io::ZooKeeperOptions& client) const;

  // What a multi would change.
  std::expected<Changes, io::ZooKeeper::Rejection> prepare(
      const std::vector<io::ZooKeeper::Operation>& operations, int64_t session,
      const io::ZooKeeperOptions& client) const;
  // Removes the ephemerals of one session, or with none given, of all.
  Changes without_ephemerals(std::optional<int64_t> session) const;
  void commit(const Changes& changes);
  void roll_back(int64_t point);

 private:
  std::optional<io::ZooKeeper::Rejection::Cause> stage(const io::ZooKeeper::Operation& operation,
                                                       int64_t session, Changes& changes) const;

  int64_t now_ = 0;
  std::map<std::string, std::map<int64_t, std::optional<Node>>> history_;
};

}  // namespace millrace::sim
