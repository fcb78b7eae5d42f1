// The client's and the store's contracts against a real ensemble, whose hosts are the one argument.
// test_zookeeper_store.py starts it, carries out each "fault: NAME" that it prints, and answers with a line.

#include <cstdio>
#include <future>

#include "interop/zookeeper/test_loop.h"
#include "io/real/real_runtime.h"
#include "io/task.h"
#include "metadata/zookeeper/store.h"
#include "unit/io/zookeeper_contract.h"
#include "unit/metadata/store_contract.h"

namespace millrace {
namespace {

using namespace std::chrono_literals;
using io::ZooKeeper;
using io::ZooKeeperContract;
using metadata::SharedStoreContract;
using metadata::StoreContract;
using metadata::StoreUser;

struct Machine {
  std::string hosts;
  TestLoop loop;  // Outlives the pool, where handles still post to it while they close.
  io::RealRuntime runtime{0};

  std::string unused_path() { return fmt::format("/test-{:x}", runtime.get().random.next()); }
};

Machine* machine = nullptr;

void cause(const char* fault) {
  fmt::print("\nfault: {}\n", fault);
  std::fflush(stdout);
  MILLRACE_CHECK(std::getchar() == '\n');
}

class ClientRig final : public io::ZooKeeperClientRig {
 public:
  std::unique_ptr<ZooKeeper> open(io::Callback on_event, std::string digest,
                                  std::string private_path) override {
    return machine->runtime.get().zookeeper->open(
        {machine->hosts, 10s, 30s, std::move(digest), std::move(private_path)}, std::move(on_event));
  }
  void run_until(const std::function<bool()>& condition) override { machine->loop.run_until(condition); }
  std::string unused_path() override { return machine->unused_path(); }
  void expire_sessions() override { cause("pause-until-expired"); }
};

// A real client whose next successful write, on request, is reported as a lost connection.
class ForgetfulClient final : public ZooKeeper {
 public:
  ForgetfulClient(std::unique_ptr<ZooKeeper> real, bool& lose_reply)
      : real_(std::move(real)), lose_reply_(lose_reply) {}

  bool connected() const override { return real_->connected(); }
  io::Future<Result<std::optional<Node>>> get(std::string path, Watch watch) override {
    return real_->get(path, watch);
  }
  io::Future<Result<std::vector<std::string>>> children(std::string path) override {
    return real_->children(path);
  }
  io::Future<Result<>> make_private(std::string path) override { return real_->make_private(path); }

  io::Future<Result<std::optional<Rejection>>> multi(std::vector<Operation> operations) override {
    io::Promise<Result<std::optional<Rejection>>> promise;
    auto future = promise.future();
    scope_.spawn(relay(std::move(operations)), std::move(promise));
    return future;
  }

 private:
  io::Task<Result<std::optional<Rejection>>> relay(std::vector<Operation> operations) {
    const bool changes = operations.back().kind != Operation::Kind::check;
    auto reply = co_await real_->multi(std::move(operations));
    if (changes && reply && !*reply && std::exchange(lose_reply_, false))
      reply = fail(Errc::connection_closed, "lost");
    co_return reply;
  }

  std::unique_ptr<ZooKeeper> real_;
  bool& lose_reply_;
  io::Scope scope_;
};

class RealStoreRig final : public metadata::StoreRig, io::ZooKeeperConnector {
 public:
  RealStoreRig() { runtime_.zookeeper = this; }

  std::unique_ptr<metadata::Store> open() override {
    return metadata::open_zookeeper_store(runtime_, settings).value();
  }
  void run_until(const std::function<bool()>& condition) override { machine->loop.run_until(condition); }
  void obscure_next_write() override { lose_reply_ = true; }

  // Private, so that each reconnection and new session has to log in again.
  metadata::ZooKeeperSettings settings{machine->hosts + machine->unused_path() + "/chroot", 6s, 60s,
                                       "brokers:secret", true};

 private:
  std::unique_ptr<ZooKeeper> open(io::ZooKeeperOptions options, io::Callback on_event) override {
    return std::make_unique<ForgetfulClient>(
        machine->runtime.get().zookeeper->open(options, std::move(on_event)), lose_reply_);
  }

  io::Runtime runtime_ = machine->runtime.get();
  bool lose_reply_ = false;
};

std::unique_ptr<io::ZooKeeperClientRig> make_client_rig() { return std::make_unique<ClientRig>(); }
std::unique_ptr<metadata::StoreRig> make_store_rig() { return std::make_unique<RealStoreRig>(); }

INSTANTIATE_TEST_SUITE_P(Real, ZooKeeperContract, testing::Values(make_client_rig));
INSTANTIATE_TEST_SUITE_P(Real, StoreContract, testing::Values(make_store_rig));
INSTANTIATE_TEST_SUITE_P(Real, SharedStoreContract, testing::Values(make_store_rig));

TEST(Ensemble, AppendsGoOnThroughTheLossOfItsLeader) {
  RealStoreRig rig;
  StoreUser writer(rig);
  StoreUser reader(rig);
  writer.claim();
  for (int round = 0; round < 2; ++round) {
    const auto killed = std::async(std::launch::async, cause, "kill-leader");
    do {
      ASSERT_TRUE(writer.append(fmt::to_string(writer.written.size())));
    } while (killed.wait_for(0s) != std::future_status::ready);
    ASSERT_TRUE(writer.append("under the new leader"));
    cause("start-all");
  }
  const auto all = [&](const metadata::Tail& tail) {
    return tail.entries == writer.written && tail.claimant_present;
  };
  EXPECT_EQ(reader.await_tail(all).claim.epoch, writer.epoch);
}

TEST(Ensemble, AControllerThatWasPausedPastItsSessionCarriesOn) {
  RealStoreRig rig;
  StoreUser user(rig);
  user.claim();
  cause("pause-until-expired");
  ASSERT_TRUE(user.append("a"));
  user.await_tail([](const metadata::Tail& tail) { return tail.claimant_present; });
}

TEST(Ensemble, AnOutageGivesARetriableErrorAndAWipeIsNoticed) {
  RealStoreRig rig;
  StoreUser user(rig);
  user.claim();
  ASSERT_TRUE(user.append("a"));
  rig.settings.patience = 200ms;
  StoreUser impatient(rig);
  rig.run_until([&] { return impatient.store->reachable(); });

  cause("wipe");
  rig.run_until([&] { return !impatient.store->reachable(); });
  EXPECT_EQ(impatient.try_tail().error().code, Errc::timed_out);
  cause("start-all");
  EXPECT_EQ(user.append("b").error().code, Errc::not_controller);
  EXPECT_EQ(user.try_tail(user.last).error().code, metadata::kDiverged);
}

}  // namespace
}  // namespace millrace

// Closing a handle leaks the replies and events that the library had received but not yet delivered.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's name.
extern "C" const char* __lsan_default_suppressions() { return "leak:libzookeeper_mt.so"; }

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc != 2) return 2;
  millrace::Machine machine{argv[1]};
  millrace::machine = &machine;
  return RUN_ALL_TESTS();
}
