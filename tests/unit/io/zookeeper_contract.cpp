#include "zookeeper_contract.h"

namespace millrace::io {

using Kind = ZooKeeper::Operation::Kind;
using Rejection = ZooKeeper::Rejection;
using Cause = Rejection::Cause;

void ZooKeeperContract::SetUp() {
  client_ = connect([this] { ++events_; });
  ASSERT_FALSE(write({{Kind::create, root_}}));
}

std::unique_ptr<ZooKeeper> ZooKeeperContract::connect(Callback on_event, std::string digest,
                                                      std::string private_path) {
  auto client = rig_->open(std::move(on_event), std::move(digest), std::move(private_path));
  rig_->run_until([&] { return client->connected(); });
  return client;
}

std::optional<Rejection> ZooKeeperContract::write(std::vector<ZooKeeper::Operation> operations) {
  return wait(client_->multi(std::move(operations))).value();
}

std::optional<ZooKeeper::Node> ZooKeeperContract::get(const std::string& path, ZooKeeper::Watch watch) {
  return wait(client_->get(path, watch)).value();
}

namespace {

const ZooKeeper::Node kNone{.version = -1};

TEST_P(ZooKeeperContract, CallsFailAtOnceUntilItIsConnected) {
  const auto client = rig_->open([] {}, "", "");
  auto early = client->get(root_, ZooKeeper::Watch::no);
  ASSERT_TRUE(early.ready());
  EXPECT_EQ(early.take().error().code, Errc::connection_closed);
}

TEST_P(ZooKeeperContract, NodesHaveDataAVersionAndSortedChildren) {
  EXPECT_FALSE(get(node_));
  ASSERT_FALSE(
      write({{Kind::create, node_, {0, 1}}, {Kind::create, node_ + "/b"}, {Kind::create, node_ + "/a"}}));
  EXPECT_EQ(get(node_).value_or(kNone).data, (Bytes{0, 1}));
  ASSERT_FALSE(write({{Kind::set, node_, {}, 0}, {Kind::check, node_, {}, 1}}));
  const ZooKeeper::Node node = get(node_).value_or(kNone);
  EXPECT_TRUE(node.data.empty() && node.version == 1 && !node.ours);
  EXPECT_EQ(wait(client_->children(node_)).value(), (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(wait(client_->children(root_)).value(), std::vector<std::string>{"node"});
  EXPECT_TRUE(wait(client_->children(root_ + "/none")).value().empty());
}

TEST_P(ZooKeeperContract, ARejectedMultiChangesNothingAndNamesTheOperation) {
  const auto second = [&](ZooKeeper::Operation operation) {
    return write({{Kind::create, root_ + "/first"}, std::move(operation), {Kind::set, root_}});
  };
  ASSERT_FALSE(write({{Kind::create, node_}}));
  EXPECT_EQ(second({Kind::create, node_}), (Rejection{1, Cause::node_exists}));
  EXPECT_EQ(second({Kind::create, root_ + "/no/parent"}), (Rejection{1, Cause::no_node}));
  EXPECT_EQ(second({Kind::check, root_ + "/none"}), (Rejection{1, Cause::no_node}));
  EXPECT_EQ(second({Kind::set, node_, {}, 7}), (Rejection{1, Cause::bad_version}));
  EXPECT_EQ(second({Kind::remove, root_}), (Rejection{1, Cause::not_empty}));
  EXPECT_FALSE(get(root_ + "/first"));
}

TEST_P(ZooKeeperContract, AnOversizedMultiIsRefusedBeforeItCostsTheConnection) {
  const auto refused = wait(client_->multi({{Kind::create, node_, Bytes(ZooKeeper::kMaxMultiBytes)}}));
  EXPECT_EQ(refused.error().code, Errc::invalid_request);
  const Bytes large(ZooKeeper::kMaxMultiBytes - 1024, 7);
  ASSERT_FALSE(write({{Kind::create, node_, large}}));
  EXPECT_TRUE(get(node_).value_or(kNone).data == large);
}

TEST_P(ZooKeeperContract, AWatchReportsCreationChangeAndRemoval) {
  const auto other = connect([] {});
  for (const Kind kind : {Kind::create, Kind::set, Kind::remove}) {
    get(node_, ZooKeeper::Watch::yes);
    const int before = events_;
    ASSERT_FALSE(wait(other->multi({{kind, node_}})).value());
    rig_->run_until([&] { return events_ > before; });
    EXPECT_EQ(get(node_).has_value(), kind != Kind::remove);
  }
}

TEST_P(ZooKeeperContract, AnEphemeralGoesWithItsClient) {
  auto other = connect([] {});
  ASSERT_FALSE(wait(other->multi({{Kind::create_ephemeral, node_}})).value());
  EXPECT_TRUE(wait(other->get(node_, ZooKeeper::Watch::no)).value().value_or(kNone).ours);
  ASSERT_FALSE(write({{Kind::check, node_}}));
  const ZooKeeper::Node seen = get(node_, ZooKeeper::Watch::yes).value_or(kNone);
  EXPECT_TRUE(seen.version == 0 && !seen.ours);
  const int before = events_;
  other->get(node_, ZooKeeper::Watch::yes);
  other.reset();
  rig_->run_until([&] { return events_ > before; });
  EXPECT_FALSE(get(node_));
}

TEST_P(ZooKeeperContract, ANewSessionFollowsAnExpiredOneAndLogsInAgain) {
  client_ = connect([this] { ++events_; }, "ann:secret", root_);
  ASSERT_TRUE(wait(client_->make_private(root_)));
  ASSERT_FALSE(write({{Kind::create_ephemeral, node_}}));
  const int before = events_;
  rig_->expire_sessions();
  rig_->run_until([&] { return events_ > before && client_->connected(); });
  EXPECT_FALSE(get(node_));
  EXPECT_FALSE(write({{Kind::create_ephemeral, node_}}));
}

template <typename T>
bool is_denied(const Result<T>& result) {
  return !result && result.error().code == Errc::unauthorized;
}

TEST_P(ZooKeeperContract, APrivateNodeIsForItsUserAlone) {
  const std::string child = node_ + "/child";
  const auto owner = connect([] {}, "ann:secret", node_);
  ASSERT_FALSE(
      wait(owner->multi({{Kind::create, node_}, {Kind::create, child}, {Kind::create, node_ + "-open"}}))
          .value());
  for (const char* digest : {"", "ann:wrong", "bob:secret"}) {
    client_ = connect([] {}, digest);
    EXPECT_FALSE(write({{Kind::set, node_ + "-open"}}));
    EXPECT_TRUE(is_denied(wait(client_->get(child, ZooKeeper::Watch::yes))));
    EXPECT_TRUE(is_denied(wait(client_->children(node_))));
    for (const Kind kind : {Kind::check, Kind::set, Kind::remove}) {
      EXPECT_TRUE(is_denied(wait(client_->multi({{kind, child}}))));
    }
    EXPECT_TRUE(is_denied(wait(client_->multi({{Kind::create, node_ + "/new"}}))));
  }
  EXPECT_TRUE(is_denied(wait(client_->make_private(child))));
  client_ = connect([] {}, "ann:secret");
  EXPECT_FALSE(write({{Kind::set, child}}));
}

TEST_P(ZooKeeperContract, AnOpenNodeIsMadePrivateWithoutChangingIt) {
  ASSERT_FALSE(write({{Kind::create, node_, {7}}}));
  const auto owner = connect([] {}, "ann:secret");
  ASSERT_TRUE(wait(owner->make_private(node_)));
  ASSERT_TRUE(wait(owner->make_private(root_ + "/none")));
  ASSERT_FALSE(write({{Kind::check, root_}}));
  EXPECT_TRUE(is_denied(wait(client_->get(node_, ZooKeeper::Watch::no))));
  const ZooKeeper::Node node = wait(owner->get(node_, ZooKeeper::Watch::no)).value().value_or(kNone);
  EXPECT_TRUE(node.version == 0 && node.data == Bytes{7});
}

}  // namespace
}  // namespace millrace::io
