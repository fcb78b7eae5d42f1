// The simulator's faults must really happen, or its runs prove nothing.
#include <gtest/gtest.h>

#include "sim/process.h"

namespace millrace::sim {
namespace {

class Hosts : public testing::Test {
 protected:
  Hosts() {
    listener->accept([this](std::unique_ptr<io::Stream> stream) { server = std::move(stream); });
    client = *connect();
    world.settle();
  }

  Result<std::unique_ptr<io::Stream>> connect() {
    return world.wait(a.connect({"b", 1}, std::chrono::seconds(1)));
  }

  static void write(io::Stream& stream, std::string_view text) {
    for (ByteView rest = as_bytes(text); !rest.empty();)
      rest = rest.subspan(stream.write(std::span(&rest, 1), false).value());
  }

  // What arrives soon, followed by "." if the stream then ends.
  std::string read(io::Stream& stream) {
    world.settle();
    std::string text;
    for (Bytes buffer(100);;) {
      const Result<size_t> count = stream.read(buffer);
      if (!count || *count == 0) return count ? text : text + ".";
      text += as_text(ByteView(buffer).first(*count));
    }
  }

  SimWorld world;
  SimNetwork& network = world.network();
  SimNetwork::Port a{network, "a"}, b{network, "b"};
  std::unique_ptr<io::Listener> listener = *b.listen({"b", 1});
  std::unique_ptr<io::Stream> client, server;
};

TEST_F(Hosts, AHeldLinkIsSilentOneWayAndThenDeliversLate) {
  network.hold({"a", "b"});
  write(*client, "ping");
  write(*server, "pong");
  EXPECT_EQ(read(*server), "");
  EXPECT_EQ(read(*client), "pong");
  EXPECT_EQ(connect().error().code, Errc::timed_out);
  client.reset();
  network.release({"a", "b"});
  EXPECT_EQ(read(*server), "ping.");
}

TEST_F(Hosts, ALinkCanBeHeldForOneKindOfRequest) {
  network.hold({"b", "a", 7});
  write(*client, {"\0\0\0\3\0\6x", 7});
  write(*server, "first");
  EXPECT_EQ(read(*client), "first");
  write(*client, {"\0\0\0\2\0\7", 6});
  write(*server, "second");
  EXPECT_EQ(read(*client), "");
}

TEST_F(Hosts, AResetLosesWhatIsOnItsWay) {
  write(*client, "ping");
  network.reset({"a", "b"});
  EXPECT_EQ(read(*server), ".");
  EXPECT_EQ(read(*client), ".");
}

TEST_F(Hosts, ADeadProcessRefusesButADeadHostIsSilent) {
  network.set_power("b", false);
  server.reset();
  listener.reset();
  write(*client, "ping");
  EXPECT_EQ(connect().error().code, Errc::timed_out);
  EXPECT_EQ(read(*client), "");
  network.set_power("b", true);
  EXPECT_EQ(connect().error().code, Errc::connection_refused);
  EXPECT_EQ(read(*client), ".");
}

TEST_F(Hosts, AFileRangeIsReadWhenItArrives) {
  const auto file = *world.disk().open("/file", io::OpenMode::write);
  ASSERT_TRUE(file->write_at(0, as_bytes("a")));
  ASSERT_EQ(server->send_file({file, 0, 1}), 1U);
  ASSERT_TRUE(file->write_at(0, as_bytes("b")));
  EXPECT_EQ(read(*client), "b");
}

TEST_F(Hosts, AProcessRunsNothingWhilePausedStalledOrEnded) {
  Process process(world, "p", world.disk(), 1);
  std::multiset<char> ran;
  const auto after_posting = [&] {
    process.runtime().loops[0]->post([&] { ran.insert('l'); });
    process.runtime().control.post([&] { ran.insert('c'); });
    process.runtime().pool.post([&] { ran.insert('p'); });
    world.settle();
    return std::string(ran.begin(), ran.end());
  };
  process.pause();
  EXPECT_EQ(after_posting(), "");
  process.stall_loop(0, std::chrono::seconds(1));
  process.resume();
  EXPECT_EQ(after_posting(), "ccpp");
  world.run_for(std::chrono::seconds(1));
  process.end([] {});
  EXPECT_EQ(after_posting(), "ccllpp");
}

TEST_F(Hosts, AStallCanBeEndedEarly) {
  Process process(world, "p", world.disk(), 1);
  bool ran = false;
  process.stall_loop(0, std::chrono::hours(1));
  process.runtime().loops[0]->post([&] { ran = true; });
  world.settle();
  EXPECT_FALSE(ran);
  process.end_stalls();
  world.settle();
  EXPECT_TRUE(ran);
  process.end([] {});
}

}  // namespace
}  // namespace millrace::sim
