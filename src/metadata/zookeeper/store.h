#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "io/runtime.h"
#include "metadata/store.h"

namespace millrace::metadata {

struct ZooKeeperSettings {
  std::string connect;  // zookeeper.connect: host:port,host:port/optional/chroot
  io::Duration session_timeout = std::chrono::seconds(6);
  // A call fails with Errc::timed_out once ZooKeeper has answered nothing for about this long.
  io::Duration patience = std::chrono::seconds(4);
  std::string digest;    // zookeeper.digest: user:password, or empty.
  bool set_acl = false;  // zookeeper.set.acl: keep the store's nodes for that user alone.
};

// A cluster's store, under `<chroot>/millrace`, which the first claim makes. Open, use and destroy it on
// one loop; calls in flight are then never answered. Does not wait for a connection: the only error is
// Errc::invalid_config, for a malformed `connect`.
Result<std::unique_ptr<Store>> open_zookeeper_store(io::Runtime& runtime, const ZooKeeperSettings& settings);

}  // namespace millrace::metadata
