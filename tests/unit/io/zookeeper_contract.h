#pragma once

#include <functional>
#include <memory>
#include <string>

#include <gtest/gtest.h>

#include "io/zookeeper.h"

namespace millrace::io {

// What holds the fake ZooKeeper and the real client to the same behaviour.
class ZooKeeperClientRig {
 public:
  virtual ~ZooKeeperClientRig() = default;

  virtual std::unique_ptr<ZooKeeper> open(Callback on_event, std::string digest,
                                          std::string private_path) = 0;
  virtual void run_until(const std::function<bool()>& condition) = 0;
  // A path just below the root that no other test uses.
  virtual std::string unused_path() = 0;
  // Returns once ZooKeeper has expired every session, of which one has an ephemeral node.
  virtual void expire_sessions() = 0;
};

class ZooKeeperContract : public testing::TestWithParam<std::unique_ptr<ZooKeeperClientRig> (*)()> {
 protected:
  void SetUp() override;

  template <typename T>
  T wait(Future<T> future) {
    rig_->run_until([&] { return future.ready(); });
    return future.take();
  }

  std::unique_ptr<ZooKeeper> connect(Callback on_event, std::string digest = "",
                                     std::string private_path = "");
  std::optional<ZooKeeper::Rejection> write(std::vector<ZooKeeper::Operation> operations);
  std::optional<ZooKeeper::Node> get(const std::string& path, ZooKeeper::Watch watch = ZooKeeper::Watch::no);

  std::unique_ptr<ZooKeeperClientRig> rig_ = GetParam()();
  const std::string root_ = rig_->unused_path();
  const std::string node_ = root_ + "/node";
  int events_ = 0;
  std::unique_ptr<ZooKeeper> client_;
};

}  // namespace millrace::io
