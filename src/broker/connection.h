#pragma once

#include <list>
#include <memory>
#include <optional>

#include "broker/api/request.h"
#include "broker/warden.h"
#include "protocol/frame_reader.h"
#include "protocol/send_queue.h"

namespace millrace::broker {

class Connections;
struct Arrival;

// One client's socket: reads its requests, runs their handlers and sends the replies in order. Consecutive
// Produce requests overlap; any other runs alone. Nothing is read while replies cannot be sent.
class Connection : public std::enable_shared_from_this<Connection>, Tenant {
 public:
  Connection(Arrival arrival, std::string listener);

  // Starts, or goes on, serving on the current loop.
  void attach(Connections& home, uint64_t arrival);
  // Counts one more sweep, and returns how many have passed since it last did anything.
  int count_idle_sweep();
  // Stops serving, and asks its home to drop it.
  void close();
  // Takes no more requests, and closes once those in flight are answered. A long poll is not waited for.
  void finish();

 private:
  struct Exchange {
    Request request;
    size_t request_size = 0;
    const Api* api = nullptr;
    io::Instant began;
    size_t memory = 0;  // Counted until it is answered.
    std::optional<io::Outgoing> reply;
  };

  size_t buffer_size() const override { return reader_.held(); }
  void resume() override { pump(); }
  void evict(const std::string& why) override;

  void pump();
  void report_holdings();
  void pump_soon();
  Result<> send_replies();
  void count(const Exchange& exchange);
  io::Instant now();
  Result<bool> start_next();
  Result<> start(const Api& api, const protocol::RequestPrefix& prefix, SharedBytes frame);
  io::Task<> run(const Api& api, Exchange& exchange, ByteView body);
  bool has_room() const;
  bool waits_long() const;
  void note_owner();
  void end_because(const Error& error);

  const std::unique_ptr<io::Stream> stream_;
  Connections* home_ = nullptr;  // Null once closed, and while it moves.
  uint64_t arrival_ = 0;         // Its number there.
  Client client_;
  protocol::FrameReader reader_;
  protocol::SendQueue sending_;

  std::list<Exchange> exchanges_;  // Oldest first.
  size_t bytes_in_flight_ = 0;
  size_t memory_in_flight_ = 0;
  size_t work_this_turn_ = 0;
  // Read at most once for each burst of requests and once for each of replies.
  std::optional<io::Instant> now_;
  bool awaits_input_ = false;  // The last attempt to read a request found none that was whole.
  bool barrier_ = false;
  bool polling_ = false;  // The newest request may wait for as long as its client likes.
  SharedBytes held_;      // A request that waits for those before it to be answered.
  bool input_ended_ = false;
  bool pump_due_ = false;
  int idle_sweeps_ = 0;
  io::Timer throttled_;  // No request starts while it is pending.

  Shard* favourite_ = nullptr;  // The loop that owned all that the last `streak_` requests touched.
  int streak_ = 0;

  io::Scope handlers_;
};

}  // namespace millrace::broker
