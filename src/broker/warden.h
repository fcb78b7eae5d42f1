#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "broker/request_memory.h"
#include "io/loop.h"

namespace millrace::broker {

class Warden;

// One connection's hold on the memory for requests and replies. It belongs to its warden's loop.
class Tenant : public protocol::FrameReader::Room {
 public:
  enum class Phase {
    working,    // Idle, or waiting for the broker.
    polling,    // It is throttled, or its request may wait for as long as its client likes.
    receiving,  // Part of a request has come.
    sending,    // Its replies are not being taken.
  };

  Tenant() = default;
  Tenant(const Tenant&) = delete;
  Tenant& operator=(const Tenant&) = delete;
  ~Tenant() override { move_out(); }

  void move_in(Warden& warden) { warden_ = &warden; }
  void move_out();

  // Says what it holds and does, when it can do no more for now. This or another tenant may be evicted.
  void report(size_t held, Phase phase);
  void note_moved(size_t bytes) { moved_ += bytes; }
  void note_whole_request();
  void note_all_sent();
  // Another broker is counted, but neither waits nor gives way.
  void exempt() { exempt_ = true; }
  bool is_exempt() const { return exempt_; }

  size_t grant(size_t size, size_t least, size_t most) final;
  bool is_short() const final;

 protected:
  virtual size_t buffer_size() const = 0;
  // Try again to read and write, and report.
  virtual void resume() = 0;
  // Free everything, and move out.
  virtual void evict(const std::string& why) = 0;

 private:
  friend Warden;

  // Counts the warden's rounds since a number of bytes last moved.
  struct Pace {
    uint64_t mark = 0;
    int64_t rounds = 0;

    void count(uint64_t moved, size_t expected) {
      *this = moved - mark >= expected ? Pace{moved} : Pace{mark, rounds + 1};
    }
  };

  struct Wait {
    RequestMemory::Lack lack;
    size_t rank;  // Lowest first.
  };

  void count(size_t held);
  void set_wait(std::optional<Wait> wait);
  void return_pass();
  bool needs_watching() const;
  void be_watched();
  void restart_paces() { stall_ = hurry_ = {moved_}; }

  Warden* warden_ = nullptr;
  uint64_t number_ = 0;  // Among those that the warden watches; 0 if it is not.
  size_t held_ = 0;
  size_t counted_buffer_ = 0;  // The part of `held_` that is the frame's buffer.
  Phase phase_ = Phase::working;
  std::optional<Wait> wait_;
  uint64_t moved_ = 0;
  Pace stall_;
  Pace hurry_;
  bool receives_large_ = false;
  bool has_pass_ = false;
  bool exempt_ = false;
};

// Counts what one loop's connections hold, wakes those that wait for memory, and evicts those that stall or
// keep memory from others. It has no timer while all requests are small and arrive whole.
class Warden {
 public:
  Warden(RequestMemory& memory, io::Millis longest_stall);

  protocol::ReceiveBuffer& receive_buffer() { return receive_buffer_; }

 private:
  friend Tenant;

  size_t held() const { return tenants_hold_ + receive_buffer_.pinned(); }
  void publish();
  void start_rounds();
  void make_round();
  void judge(Tenant& tenant);
  void wake_waiters();
  void shed();
  bool is_slow(const Tenant& tenant) const { return tenant.hurry_.rounds >= rounds_to_hurry_; }
  std::optional<std::string> complaint_about(const Tenant& tenant) const;

  RequestMemory& memory_;
  const io::Millis longest_stall_;
  const io::Millis round_time_;
  const int64_t rounds_to_stall_;
  const int64_t rounds_to_hurry_;
  protocol::ReceiveBuffer receive_buffer_;
  size_t tenants_hold_ = 0;
  io::MemoryLease published_;  // Follows held() in steps, so that small requests write nothing shared.
  uint64_t numbered_ = 0;
  std::map<uint64_t, Tenant*> watched_;
  std::map<std::pair<size_t, uint64_t>, Tenant*> waiting_;  // By rank, then number.
  io::Timer next_round_;
  io::Timer next_wake_;
};

}  // namespace millrace::broker
