#include "client/connection.h"

#include <gtest/gtest.h>

#include "protocol/produce.h"
#include "sim/network.h"
#include "sim/world.h"

namespace millrace::client {
namespace {

using protocol::ProduceRequest;
using protocol::ProduceResponse;

// A client and a server over streams that split at random. The server answers with the size of what it got.
struct Wire : testing::Test {
  Wire() {
    listener->accept([this](std::unique_ptr<io::Stream> accepted) {
      stream = std::move(accepted);
      stream->watch([this] { serve(); });
    });
    connection =
        world.wait(Connection::open(world.runtime().network, listener->address(), "test", kTimeout)).value();
  }

  void serve() {
    Result<SharedBytes> frame;
    while ((frame = reader.next(*stream, buffer)) && !frame->empty()) {
      const ProduceResponse response{.throttle_time_ms = static_cast<int32_t>(frame->size())};
      const int32_t id = protocol::peek_request(frame->view())->correlation_id;
      if (!mute) replies.push(protocol::frame_response(id + id_error, response, 3));
    }
    if (!frame) refusal = frame.error().message;
    EXPECT_TRUE(replies.flush(*stream) || !connection->is_open());
  }

  auto send(size_t size) {
    const ProduceRequest request{
        .topic_data = {{.partition_data = {{0, SharedBytes::copy_of(Bytes(size))}}}}};
    return connection->call(request, 3, kTimeout);
  }

  static constexpr io::Duration kTimeout = std::chrono::seconds(30);
  sim::SimWorld world;
  std::unique_ptr<io::Listener> listener = world.runtime().network.listen({"127.0.0.1", 0}).value();
  std::unique_ptr<io::Stream> stream;
  protocol::ReceiveBuffer buffer;
  protocol::FrameReader reader{{.max_size = 400'000, .name = "the limit", .trusted_size = 1000}};
  protocol::SendQueue replies;
  bool mute = false;
  int32_t id_error = 0;
  std::string refusal;
  std::unique_ptr<Connection> connection;
};

TEST_F(Wire, PipelinedFramesOfEverySizeArriveWholeAndInOrder) {
  const int32_t overhead = world.wait(send(0))->body.throttle_time_ms;
  std::vector<std::pair<size_t, io::Task<Result<Reply<ProduceResponse>>>>> sent;
  for (int i = 0; i < 200; ++i) {
    const size_t size = world.below(i % 20 == 0 ? 300'000 : 300);
    sent.emplace_back(size, send(size));
  }
  for (auto& [size, reply] : sent) {
    EXPECT_EQ(world.wait(std::move(reply))->body.throttle_time_ms, overhead + static_cast<int32_t>(size));
  }
}

TEST_F(Wire, AFramePastTheLimitIsRefusedByName) {
  EXPECT_FALSE(world.wait(send(400'001)));
  EXPECT_NE(refusal.find("the limit allows"), std::string::npos);
}

TEST_F(Wire, SilenceFailsEverythingInFlight) {
  mute = true;
  auto first = send(1);
  EXPECT_EQ(world.wait(send(1)).error().code, Errc::timed_out);
  EXPECT_EQ(world.wait(std::move(first)).error().code, Errc::timed_out);
  EXPECT_FALSE(connection->is_open());
}

TEST_F(Wire, AReplyToAnotherRequestEndsTheConnection) {
  id_error = 1;
  EXPECT_EQ(world.wait(send(1)).error().code, Errc::malformed);
}

TEST_F(Wire, AnIdleConnectionNoticesThatItsPeerHasGone) {
  EXPECT_TRUE(world.wait(send(1)));
  stream.reset();
  EXPECT_EQ(world.wait(connection->closed()).code, Errc::connection_closed);
}

}  // namespace
}  // namespace millrace::client
