// The floor's protocol: nothing to decode, but as many bytes as Kafka's. bench/probe.py speaks it too.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <arpa/inet.h>
#include <isa-l/crc.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "support.h"

namespace millrace::bench {

enum class Verb : std::uint32_t {
  append,  // `bytes` of batch follow. Answered with a Reply.
  read,    // Answered with `bytes` of the partition's file from `position`.
  follow,  // Answered with a Reply, and then with every append request that anyone sends.
};

struct Request {
  Verb verb = Verb::append;
  std::uint32_t partition = 0;
  std::uint32_t bytes = 0;
  std::uint32_t crc = 0;
  std::int64_t position = 0;
  std::int64_t token = 0;
  std::array<char, 32> padding{};
};

struct Reply {
  std::int64_t token = 0;
  std::array<char, 48> padding{};
};

inline constexpr std::size_t kBatchHeaderBytes = 61;
inline constexpr std::size_t kMaxBatchBytes = 2 << 20;

inline std::uint32_t crc32c(std::span<char> bytes) {
  return ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size()), ~0U);
}

inline sockaddr_in loopback(std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

inline void disable_nagle(int socket) {
  const int on = 1;
  checked(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
}

inline void send_all(int socket, const void* data, std::size_t bytes) {
  for (std::size_t sent = 0; sent < bytes;) {
    const char* rest = static_cast<const char*>(data) + sent;
    sent += static_cast<std::size_t>(checked(send(socket, rest, bytes - sent, MSG_NOSIGNAL), "send"));
  }
}

}  // namespace millrace::bench
