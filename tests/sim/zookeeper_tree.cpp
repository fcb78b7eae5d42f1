#include "sim/zookeeper_tree.h"

#include <algorithm>

namespace millrace::sim {

using Operation = io::ZooKeeper::Operation;
using Rejection = io::ZooKeeper::Rejection;

const ZooKeeperTree::Node* ZooKeeperTree::find(const std::string& path, int64_t at) const {
  const auto versions = history_.find(path);
  if (versions == history_.end()) return nullptr;
  const auto later = versions->second.upper_bound(at);
  if (later == versions->second.begin()) return nullptr;
  const std::optional<Node>& node = std::prev(later)->second;
  return node ? &*node : nullptr;
}

bool ZooKeeperTree::changed_after(const std::string& path, int64_t at) const {
  const auto versions = history_.find(path);
  return versions != history_.end() && versions->second.upper_bound(at) != versions->second.end();
}

std::vector<std::string> ZooKeeperTree::paths(const std::string& prefix, int64_t at) const {
  std::vector<std::string> found;
  for (auto it = history_.lower_bound(prefix); it != history_.end() && it->first.starts_with(prefix); ++it) {
    if (find(it->first, at) != nullptr) found.push_back(it->first);
  }
  return found;
}

std::vector<std::string> ZooKeeperTree::children(const std::string& path, int64_t at) const {
  std::vector<std::string> names;
  for (const std::string& below : paths(path + "/", at)) {
    std::string name = below.substr(path.size() + 1);
    if (!name.contains('/')) names.push_back(std::move(name));
  }
  return names;
}

bool ZooKeeperTree::admits(const std::string& path, const io::ZooKeeperOptions& client) const {
  const Node* node = find(path, now_);
  return node == nullptr || node->digest.empty() || node->digest == client.digest;
}

// Making and removing a node are rights to its parent.
bool ZooKeeperTree::admits(const Operation& operation, const io::ZooKeeperOptions& client) const {
  const bool own = operation.kind == Operation::Kind::check || operation.kind == Operation::Kind::set;
  return admits(own ? operation.path : operation.path.substr(0, operation.path.rfind('/')), client);
}

std::optional<Rejection::Cause> ZooKeeperTree::stage(const Operation& operation, int64_t session,
                                                     Changes& changes) const {
  const auto staged = [&](const std::string& path) -> const Node* {
    const auto change = changes.find(path);
    if (change == changes.end()) return find(path, now_);
    const std::optional<Node>& node = change->second;
    return node ? &*node : nullptr;
  };
  const std::string& path = operation.path;
  const Node* node = staged(path);
  if (operation.kind == Operation::Kind::create || operation.kind == Operation::Kind::create_ephemeral) {
    const std::string parent = path.substr(0, path.rfind('/'));
    if (!parent.empty() && staged(parent) == nullptr) return Rejection::Cause::no_node;
    if (node != nullptr) return Rejection::Cause::node_exists;
    changes[path] = Node{operation.data, 0, operation.kind == Operation::Kind::create ? 0 : session};
    return std::nullopt;
  }
  if (node == nullptr) return Rejection::Cause::no_node;
  if (operation.version != io::ZooKeeper::kAnyVersion && operation.version != node->version) {
    return Rejection::Cause::bad_version;
  }
  if (operation.kind == Operation::Kind::set)
    changes[path] = Node{operation.data, node->version + 1, node->owner, node->digest};
  if (operation.kind == Operation::Kind::remove) {
    if (std::ranges::any_of(paths(path + "/", now_), staged)) return Rejection::Cause::not_empty;
    changes[path] = std::nullopt;
  }
  return std::nullopt;
}

std::expected<ZooKeeperTree::Changes, Rejection> ZooKeeperTree::prepare(
    const std::vector<Operation>& operations, int64_t session, const io::ZooKeeperOptions& client) const {
  Changes changes;
  for (size_t i = 0; i < operations.size(); ++i) {
    if (const auto cause = stage(operations[i], session, changes))
      return std::unexpected(Rejection{i, *cause});
    const auto& [kind, path, data, version] = operations[i];
    const bool creates = kind == Operation::Kind::create || kind == Operation::Kind::create_ephemeral;
    if (creates && !client.private_path.empty() && (path + "/").starts_with(client.private_path + "/"))
      changes[path]->digest = client.digest;
  }
  return changes;
}

ZooKeeperTree::Changes ZooKeeperTree::without_ephemerals(std::optional<int64_t> session) const {
  Changes changes;
  for (const std::string& path : paths("/", now_)) {
    const int64_t owner = find(path, now_)->owner;
    if (owner != 0 && owner == session.value_or(owner)) changes[path] = std::nullopt;
  }
  return changes;
}

void ZooKeeperTree::commit(const Changes& changes) {
  ++now_;
  for (const auto& [path, node] : changes) history_[path][now_] = node;
}

void ZooKeeperTree::roll_back(int64_t point) {
  now_ = std::min(now_, point);
  for (auto& [path, versions] : history_) versions.erase(versions.upper_bound(now_), versions.end());
}

}  // namespace millrace::sim
