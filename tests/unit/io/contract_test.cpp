#include <cstdlib>

#include <gtest/gtest.h>

#include "io/files.h"
#include "io/real/real_runtime.h"
#include "sim/world.h"

namespace millrace::io {
namespace {

// What the real runtime and the simulated one must agree on.
struct Contract : testing::TestWithParam<bool> {
  void run(Task<> (*scenario)(Runtime&, std::string)) {
    if (!GetParam()) {
      sim::SimWorld world;
      ASSERT_TRUE(world.disk().make_folder("/data"));
      return world.wait(scenario(world.runtime(), "/data"));
    }
    std::string folder = testing::TempDir() + "millrace-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    RealRuntime real(1);
    real.block_on(*real.get().loops[0], scenario(real.get(), folder));
    EXPECT_TRUE(real.get().disk.remove(folder));
  }
};

Task<> files(Runtime& runtime, std::string folder) {
  Disk& disk = runtime.disk;
  EXPECT_EQ(disk.open(folder + "/a", OpenMode::read).error().code, Errc::not_found);
  const auto file = disk.open(folder + "/a", OpenMode::write).value();
  // More parts than one system call takes.
  const std::vector<ByteView> parts(3000, as_bytes("xy"));
  EXPECT_TRUE(file->write_at(0, parts));
  EXPECT_EQ(file->size(), 6000U);
  EXPECT_TRUE(disk.remove(folder + "/a"));
  Bytes tail(8);
  EXPECT_EQ(file->read_at(5997, tail), 3U);
  EXPECT_EQ(as_text(ByteView(tail).first(3)), "yxy");

  auto lock = disk.lock(folder + "/lock");
  EXPECT_EQ(disk.lock(folder + "/lock").error().code, Errc::in_use);
  lock->reset();
  EXPECT_TRUE(disk.lock(folder + "/lock"));

  EXPECT_TRUE(replace_file(disk, folder + "/b", seal("TEST", 2, as_bytes("body"))));
  EXPECT_EQ(as_text(read_sealed_file(disk, folder + "/b", "TEST", 2)->body), "body");
  EXPECT_EQ(read_sealed_file(disk, folder + "/b", "TEST", 1).error().code, Errc::unsupported);
  EXPECT_EQ(read_sealed_file(disk, folder + "/b", "ELSE", 2).error().code, Errc::corrupt_file);
  EXPECT_EQ(disk.list(folder)->size(), 2U);
  co_return;
}

Task<> streams(Runtime& runtime, std::string folder) {
  auto listener = runtime.network.listen({"127.0.0.1", 0}).value();
  const Address address = listener->address();
  EXPECT_EQ(runtime.network.listen(address).error().code, Errc::in_use);
  Promise<std::unique_ptr<Stream>> accepted;
  const auto arrival = accepted.future();
  listener->accept([&](std::unique_ptr<Stream> stream) { accepted.set(std::move(stream)); });
  auto client = (co_await runtime.network.connect(address, std::chrono::seconds(30))).value();
  auto server = co_await arrival;

  const auto file = runtime.disk.open(folder + "/a", OpenMode::write).value();
  EXPECT_TRUE(file->write_at(0, as_bytes("-x")));
  server->watch([] {});
  EXPECT_EQ(server->send_file({file, 1, 1}), 1U);
  server.reset();

  // The last byte and the end of the stream arrive together, and both must be seen.
  Promise<Errc> ended;
  const auto end = ended.future();
  std::string received;
  client->watch([&] {
    Bytes bytes(16);
    Result<size_t> count;
    while ((count = client->read(bytes)) && *count > 0) received += as_text(ByteView(bytes).first(*count));
    if (!count && !end.ready()) ended.set(count.error().code);
  });
  EXPECT_EQ(co_await end, Errc::connection_closed);
  EXPECT_EQ(received, "x");

  listener.reset();
  EXPECT_EQ((co_await runtime.network.connect(address, std::chrono::seconds(30))).error().code,
            Errc::connection_refused);
}

Task<> timers_and_hops(Runtime& runtime, std::string) {
  std::string order;
  Timer cancelled, second;
  cancelled.start(Millis(1), [&] { order += "!"; });
  second.start(Millis(2), [&] { order += "b"; });
  cancelled.cancel();
  Loop::current()->post([&] { order += "a"; });
  co_await sleep(Millis(3));
  EXPECT_EQ(order, order[0] == 'a' ? "ab" : "ba");

  // A lost wake-up would hang here.
  for (int i = 0; i < 2000; ++i) {
    Executor& other = i % 2 == 0 ? runtime.pool : runtime.control;
    EXPECT_EQ(co_await run_on(other, [i] { return i; }), i);
  }
}

TEST_P(Contract, Files) { run(files); }
TEST_P(Contract, Streams) { run(streams); }
TEST_P(Contract, TimersAndHops) { run(timers_and_hops); }

INSTANTIATE_TEST_SUITE_P(Io, Contract, testing::Bool(),
                         [](const auto& info) { return info.param ? "Real" : "Simulated"; });

}  // namespace
}  // namespace millrace::io
