#pragma once

#include <cstddef>

#include "io/network.h"

// librdkafka gives TLS each record's value and each gap between two as a write of its own, 2,000 for a
// megabyte. Waking for every few of them costs more than decrypting and storing them.
namespace millrace::io {

// A stream over a socket.
class LowWater {
 public:
  virtual ~LowWater() = default;

  // Bytes that arrive wake nobody until `count` wait, or the mark is lowered. The end of the stream does.
  virtual void set_low_water(size_t count) = 0;
  // Keeps the receive window small, if the peer is near enough not to be slowed. A sender's kernel sends
  // small writes one by one while the window is open, and merges them while it is shut.
  virtual void narrow_window() = 0;

  static void set(Stream& stream, size_t count) {
    if (auto* socket = dynamic_cast<LowWater*>(&stream)) socket->set_low_water(count);
  }
  static void narrow(Stream& stream) {
    if (auto* socket = dynamic_cast<LowWater*>(&stream)) socket->narrow_window();
  }
};

// A stream whose bytes may come in very small pieces.
class Piecemeal {
 public:
  virtual ~Piecemeal() = default;

  // After a read that gave nothing: `count` more bytes are due, and fewer are of no use. The next wake-up
  // may be a moment late.
  virtual void expect(size_t count) = 0;

  static void expect_of(Stream& stream, size_t count) {
    constexpr size_t kWorthWaitingFor = 32 * 1024;
    if (count < kWorthWaitingFor) return;
    if (auto* piecemeal = dynamic_cast<Piecemeal*>(&stream)) piecemeal->expect(count);
  }
};

}  // namespace millrace::io
