#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/bytes.h"
#include "base/result.h"
#include "io/disk.h"
#include "io/task.h"

namespace millrace::io {

struct Address {
  std::string host;  // A name or a bare IP address, without brackets.
  uint16_t port = 0;

  bool operator==(const Address&) const = default;

  std::string to_string() const {
    return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
  }
};

// A connected byte stream that never blocks, closed when destroyed. It belongs to the loop that watches it.
class Stream {
 public:
  virtual ~Stream() = default;

  // `on_ready` runs on the current loop whenever a read or write that came up short may get further,
  // and sometimes when none can. It must not destroy the stream.
  virtual void watch(Callback on_ready) = 0;
  // After this the stream may move to another loop.
  virtual void unwatch() = 0;

  // Each returns how many bytes moved, 0 if none can now. The end of the stream is Errc::connection_closed.
  virtual Result<size_t> read(MutableBytes into) = 0;
  // With `more`, the kernel may hold the bytes back to share a packet with the next write.
  virtual Result<size_t> write(std::span<const ByteView> parts, bool more) = 0;
  // A range that the file no longer holds is an error.
  virtual Result<size_t> send_file(const FileRange& range) = 0;

  virtual Address local_address() const = 0;
  virtual Address peer_address() const = 0;
};

// A bound port, closed when destroyed. Connections queue until accept() is called.
class Listener {
 public:
  virtual ~Listener() = default;

  // From now on, hands each new connection to `on_stream` on the current loop.
  virtual void accept(std::move_only_function<void(std::unique_ptr<Stream>)> on_stream) = 0;
  virtual Address address() const = 0;
};

class Network {
 public:
  virtual ~Network() = default;

  // An empty host means every interface, IPv4 and IPv6; port 0 any free one. May block to resolve a name.
  virtual Result<std::unique_ptr<Listener>> listen(const Address& address) = 0;
  // On a loop. Errc::connection_refused means that the host is up and nothing listens there; silence is
  // Errc::timed_out.
  virtual Task<Result<std::unique_ptr<Stream>>> connect(Address address, Duration timeout) = 0;
};

}  // namespace millrace::io
