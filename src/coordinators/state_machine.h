#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "coordinators/reply.h"
#include "io/clock.h"
#include "io/loop.h"

namespace millrace::coordinators {

struct Record {
  Bytes key;
  std::optional<Bytes> value;  // None deletes the key.

  // At least what it takes in a batch.
  size_t size() const { return kFramingBytes + key.size() + (value ? value->size() : 0); }

  static constexpr size_t kFramingBytes = 32;
};

// Records that reach the log together or not at all.
using Write = std::vector<Record>;

// What goes into a state machine with one event, and what comes out.
struct Step {
  io::Instant now;
  int64_t wall_ms = 0;
  size_t max_write_bytes = 0;  // The sizes of a write's records may add up to this.

  std::vector<Write> writes{};          // Already applied to the machine.
  std::vector<io::Callback> answers{};  // Sent once these and all earlier writes are durable.
  std::vector<std::string> notes{};     // Lines for the broker's log.

  // Only in a step of Shard::submit_in_transaction(): that producer's records, which follow `writes`.
  Write in_transaction{};

  // Leaves `reply` closed.
  template <typename T>
  void answer(Reply<T>& reply, T response) {
    answers.emplace_back([reply = std::move(reply), response = std::move(response)]() mutable {
      reply.send(std::move(response));
    });
  }
};

// State that is kept in one partition of a topic. It does no I/O and reads no clock.
class StateMachine {
 public:
  virtual ~StateMachine() = default;

  // Takes each record of the log in order, before start().
  virtual Result<> replay(ByteView key, std::optional<ByteView> value) = 0;
  // The same for a record whose transaction is still open. Once compacted, a committed one comes to replay().
  virtual Result<> replay_in_transaction(ProducerId, ByteView /*key*/, std::optional<ByteView> /*value*/) {
    return fail(Errc::unsupported, "it belongs to a transaction");
  }
  virtual void start(Step& step) = 0;

  // Takes each marker: in its place during the replay, and afterwards once it is durable, so perhaps after
  // plain writes that follow it in the log. The producer may have no records here.
  virtual void end_transaction(ProducerId, bool /*commits*/) {}

  virtual std::optional<io::Instant> next_deadline() const = 0;
  // Handles every deadline up to `step.now`.
  virtual void expire(Step& step) = 0;
};

}  // namespace millrace::coordinators
