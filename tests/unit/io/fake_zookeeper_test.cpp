#include "sim/world.h"
#include "sim/zookeeper.h"
#include "zookeeper_contract.h"

namespace millrace::io {
namespace {

using namespace std::chrono_literals;

class FakeRig final : public ZooKeeperClientRig {
 public:
  std::unique_ptr<ZooKeeper> open(Callback on_event, std::string digest, std::string private_path) override {
    return zookeeper_.connector(0).open({"", 4s, 2s, std::move(digest), std::move(private_path)},
                                        std::move(on_event));
  }
  void run_until(const std::function<bool()>& condition) override {
    MILLRACE_CHECK(world_.run_until(condition));
  }
  std::string unused_path() override { return "/test"; }
  void expire_sessions() override { zookeeper_.expire_session(0); }

 private:
  sim::SimWorld world_;
  sim::SimZooKeeper zookeeper_{world_, world_, world_.loop()};
};

std::unique_ptr<ZooKeeperClientRig> make_rig() { return std::make_unique<FakeRig>(); }

INSTANTIATE_TEST_SUITE_P(Fake, ZooKeeperContract, testing::Values(make_rig));

}  // namespace
}  // namespace millrace::io
