#include "io/real/tls_stream.h"

#include <random>

#include <gtest/gtest.h>

#include "sim/world.h"
#include "tls_kit.h"

namespace millrace::io::tls {
namespace {

constexpr size_t kMiB = 1024 * 1024;

Bytes noise(size_t size, std::mt19937_64& random) {
  Bytes bytes(size + 8);
  for (size_t i = 0; i < size; i += 8) store_big_endian(&bytes[i], random());
  bytes.resize(size);
  return bytes;
}

// Sizes on every scale, up to `most`.
size_t some(size_t most, std::mt19937_64& random) {
  return std::min<size_t>(most, 1 + random() % (size_t{1} << (random() % 20)));
}

// Waits after every short call, as the contract allows. Now and then it lets go of the stream, as a
// connection does to move.
struct Party {
  Stream& stream;
  std::mt19937_64& random;
  Signal ready;

  void watch() {
    stream.watch([ready = ready]() mutable { ready.notify(); });
  }

  Task<bool> wait() {
    if (random() % 16 == 0) {
      stream.unwatch();
      co_await sleep(Millis(1));
      watch();
    }
    co_return co_await ready.wait(kPatience);
  }

  // `file` holds the same bytes.
  Task<bool> send(ByteView bytes, std::shared_ptr<File> file) {
    for (size_t sent = 0; sent < bytes.size();) {
      std::vector<ByteView> parts;
      size_t offered = 0;
      for (size_t count = 1 + random() % 4; count > 0; --count) {
        parts.push_back(bytes.subspan(sent + offered, some(bytes.size() - sent - offered, random)));
        offered += parts.back().size();
      }
      const size_t count =
          (random() % 2 == 0 ? stream.write(parts, false) : stream.send_file({file, sent, offered})).value();
      sent += count;
      if (count < offered && !co_await wait()) co_return false;
    }
    co_return true;
  }

  Task<Bytes> receive(size_t size) {
    Bytes bytes(size);
    size_t filled = 0;
    while (filled < size) {
      const size_t wanted = some(size - filled, random);
      const size_t count = stream.read(std::span(bytes).subspan(filled, wanted)).value();
      filled += count;
      if (count < wanted && !co_await wait()) break;
    }
    bytes.resize(filled);
    co_return bytes;
  }
};

struct TlsStreamTest : testing::TestWithParam<bool> {
  std::shared_ptr<File> file_of(ByteView bytes) {
    EXPECT_TRUE(world.disk().make_folder("/data"));
    auto file = world.disk().open("/data/file", OpenMode::replace).value();
    EXPECT_TRUE(file->write_at(0, bytes));
    return file;
  }

  sim::SimWorld world;
  std::mt19937_64 random{1};
  Credential own{"broker", {}};
  std::shared_ptr<TlsContext> server =
      TlsContext::load({.chain = own.as_own(), .tls_1_3 = GetParam()}, TlsContext::Role::server).value();
  std::shared_ptr<TlsContext> client =
      TlsContext::load({.trusted = own.as_trusted()}, TlsContext::Role::client).value();
  Meeting met = world.wait(meet(*server, *client));
  Stream& at_server = *met.server.value().stream;
  Stream& at_client = *met.client.value().stream;
};

Task<> send_and_close(Party& party, std::unique_ptr<Stream>& stream, ByteView bytes,
                      std::shared_ptr<File> file) {
  EXPECT_TRUE(co_await party.send(bytes, std::move(file))) << "the writer was not woken";
  stream.reset();
}

Task<> transfer(TlsStreamTest& test, uint64_t seed) {
  std::mt19937_64 random(seed);
  const size_t capacity = size_t{100} << (seed % 14);
  const Bytes bytes = noise(std::min(kMiB, 500 * capacity), random);
  Meeting met = co_await meet(*test.server, *test.client, "localhost", capacity);
  std::unique_ptr<Stream>& source = (seed % 3 == 0 ? met.client : met.server).value().stream;
  Party writer{*source, random};
  Party reader{*(seed % 3 == 0 ? met.server : met.client).value().stream, random};
  writer.watch();
  reader.watch();
  Scope writing;
  writing.spawn(send_and_close(writer, source, bytes, test.file_of(bytes)));
  const Bytes received = co_await reader.receive(bytes.size());
  EXPECT_TRUE(received == bytes) << "seed " << seed << ": " << received.size() << " of " << bytes.size();
  co_await sleep(Millis(10));
  EXPECT_EQ(read_text(reader.stream).error().code, Errc::connection_closed) << "seed " << seed;
}

TEST_P(TlsStreamTest, DeliversAllThatItReportedThroughAnyBufferWithoutLosingAWakeUp) {
  for (uint64_t seed = 0; seed < 28; ++seed) world.wait(transfer(*this, seed));
}

TEST_P(TlsStreamTest, MovesManyRecordsInOneCall) {
  const Bytes bytes = noise(kMiB, random);
  std::vector<ByteView> parts;
  for (size_t i = 0; i < kMiB; i += 1024) parts.push_back(ByteView(bytes).subspan(i, 1024));
  Lane& lane = (*met.wire)[kClient];
  lane.writes = lane.reads = lane.carried = 0;
  EXPECT_EQ(at_server.write(parts, false), kMiB);
  Bytes received(kMiB);
  EXPECT_EQ(at_client.read(received), kMiB);
  EXPECT_TRUE(received == bytes);
  EXPECT_LE(lane.writes, 8U);
  EXPECT_LE(lane.reads, 4U);
  EXPECT_LE(lane.carried, kMiB + 64 * 29);  // Only whole records.
}

TEST_P(TlsStreamTest, EncryptsLittleForAPeerThatDoesNotReadAndNothingOnARetry) {
  (*met.wire)[kClient].capacity = 4096;
  const auto encrypted = [&] {
    return BIO_number_written(SSL_get_wbio(static_cast<TlsStream&>(at_server).ssl()));
  };
  const FileRange range{file_of(noise(kMiB, random)), 0, kMiB};
  const size_t count = at_server.send_file(range).value();
  const uint64_t at_first = encrypted();
  EXPECT_LT(at_first, kMiB / 7);
  EXPECT_EQ(at_server.send_file({range.file, count, kMiB - count}), 0U);
  EXPECT_EQ(encrypted(), at_first);
}

TEST_P(TlsStreamTest, WakesSeldomForALargeRequestInSmallPiecesAndAtOnceForItsEnd) {
  for (const size_t piece : {size_t{500}, size_t{16'384}, size_t{40'000}}) {
    Bytes request(600'000);
    size_t filled = 0, wake_ups = 0;
    at_server.watch([&] {
      ++wake_ups;
      filled += at_server.read(std::span(request).subspan(filled)).value();
      Piecemeal::expect_of(at_server, request.size() - filled);
    });
    for (size_t sent = 0; sent < request.size(); sent += piece) {
      EXPECT_TRUE(write_text(at_client, std::string(std::min(piece, request.size() - sent), 'x')));
      world.run_for(std::chrono::microseconds(10));
    }
    EXPECT_EQ(filled, request.size());
    EXPECT_LT(wake_ups, 100U);
    EXPECT_EQ((*met.wire)[kServer].low_water, 1U);
    at_server.unwatch();
  }
}

TEST_P(TlsStreamTest, NarrowsTheWindowOnceAndOnlyForLargeRequestsInSmallPieces) {
  const auto narrowings_after = [&](size_t size, size_t piece) {
    Bytes request(size);
    size_t filled = 0;
    at_server.watch([&] {
      filled += at_server.read(std::span(request).subspan(filled)).value();
      Piecemeal::expect_of(at_server, size - filled);
    });
    for (size_t sent = 0; sent < size; sent += piece) {
      EXPECT_TRUE(write_text(at_client, std::string(std::min(piece, size - sent), 'x')));
      world.run_for(std::chrono::microseconds(10));
    }
    at_server.unwatch();
    EXPECT_EQ(filled, size);
    return (*met.wire)[kServer].narrowings;
  };
  EXPECT_EQ(narrowings_after(2 * kMiB, 16'384), 0U);
  EXPECT_EQ(narrowings_after(20'000, 100), 0U);
  EXPECT_EQ(narrowings_after(200'000, 500), 1U);
  EXPECT_EQ(narrowings_after(200'000, 500), 1U);
}

TEST_P(TlsStreamTest, WakesSoonForASenderThatPausesAndThenRests) {
  std::string received;
  size_t wake_ups = 0;
  at_server.watch([&] {
    ++wake_ups;
    received += read_text(at_server).value();
    Piecemeal::expect_of(at_server, kMiB);
  });
  world.run_for(std::chrono::microseconds(500));
  EXPECT_TRUE(write_text(at_client, "little"));
  world.run_for(Millis(2));
  EXPECT_EQ(received, "little");
  world.settle();
  EXPECT_EQ(wake_ups, 2U);
}

TEST_P(TlsStreamTest, RefusesARangeThatTheFileDoesNotHold) {
  EXPECT_EQ(at_server.send_file({file_of(as_bytes("abc")), 1, 3}).error().code, Errc::io_failure);
}

TEST_P(TlsStreamTest, GivesWhatCameBeforeAChangedRecordAndNothingAfter) {
  EXPECT_TRUE(write_text(at_client, "good"));
  EXPECT_TRUE(write_text(at_client, "changed"));
  (*met.wire)[kServer].bytes.back() ^= 1;
  EXPECT_TRUE(write_text(at_client, "later"));
  EXPECT_EQ(read_text(at_server), "good");
  EXPECT_TRUE(read_text(at_server).error().message.contains("integrity"));
  EXPECT_EQ(write_text(at_server, "reply").error().code, Errc::tls_failure);
  EXPECT_TRUE(read_text(at_client).error().message.contains("bad record mac"));
  EXPECT_EQ(ERR_peek_error(), 0U);
}

TEST_P(TlsStreamTest, SaysGoodbye) {
  met.server->stream.reset();
  EXPECT_EQ(read_text(at_client).error().code, Errc::connection_closed);
  EXPECT_NE(SSL_get_shutdown(static_cast<TlsStream&>(at_client).ssl()) & SSL_RECEIVED_SHUTDOWN, 0);
}

TEST_P(TlsStreamTest, TakesNewKeysButNoRenegotiation) {
  SSL* ssl = static_cast<TlsStream&>(at_client).ssl();
  if (GetParam()) {
    EXPECT_EQ(SSL_key_update(ssl, SSL_KEY_UPDATE_REQUESTED), 1);
    EXPECT_TRUE(write_text(at_client, "ask"));
    EXPECT_EQ(read_text(at_server), "ask");
    EXPECT_TRUE(write_text(at_server, "answer"));
    EXPECT_EQ(read_text(at_client), "answer");
    return;
  }
  SSL_clear_options(ssl, SSL_OP_NO_RENEGOTIATION);
  EXPECT_EQ(SSL_renegotiate(ssl), 1);
  SSL_do_handshake(ssl);
  EXPECT_EQ(read_text(at_client), "");
  EXPECT_EQ(read_text(at_server), "");
  EXPECT_TRUE(read_text(at_client).error().message.contains("no renegotiation"));
}

TEST_P(TlsStreamTest, ChangesItsKeyInTimeEvenWithARecordHalfRead) {
  if (!GetParam()) return;  // TLS 1.2 cannot.
  EXPECT_TRUE(write_text(at_client, "halves"));
  Bytes& arriving = (*met.wire)[kServer].bytes;
  const Bytes rest = to_bytes(ByteView(arriving).subspan(10));
  arriving.resize(10);
  EXPECT_EQ(read_text(at_server), "");

  int updates = 0;
  SSL* ssl = static_cast<TlsStream&>(at_client).ssl();
  SSL_set_msg_callback_arg(ssl, &updates);
  SSL_set_msg_callback(ssl, [](int, int, int type, const void*, size_t, SSL*, void* count) {
    if (type == SSL3_RT_HANDSHAKE) ++*static_cast<int*>(count);
  });
  static_cast<TlsStream&>(at_server).set_records_per_key(3);
  for (const char* digit : {"1", "2", "3", "4", "5", "6", "7"}) EXPECT_TRUE(write_text(at_server, digit));
  EXPECT_EQ(read_text(at_client), "1234567");
  EXPECT_EQ(updates, 2);
  SSL_set_msg_callback(ssl, nullptr);
  arriving = rest;
  EXPECT_EQ(read_text(at_server), "halves");
}

TEST_P(TlsStreamTest, TakesSomePaddingButNotEndlessRecordsOfLittleElse) {
  if (!GetParam()) return;  // TLS 1.2 has none.
  const Lane& lane = (*met.wire)[kServer];
  SSL* ssl = static_cast<TlsStream&>(at_client).ssl();
  SSL_set_block_padding(ssl, 1024);
  while (lane.carried < 2 * kMiB) {
    ASSERT_TRUE(write_text(at_client, "a small request"));
    ASSERT_EQ(read_text(at_server), "a small request");
  }
  SSL_set_block_padding(ssl, SSL3_RT_MAX_PLAIN_LENGTH);
  while (lane.carried < 4 * kMiB) ASSERT_TRUE(write_text(at_client, "x"));
  EXPECT_TRUE(read_text(at_server));
  EXPECT_TRUE(read_text(at_server).error().message.contains("carry no data"));
}

INSTANTIATE_TEST_SUITE_P(Io, TlsStreamTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "Tls13" : "Tls12"; });

}  // namespace
}  // namespace millrace::io::tls
