#pragma once

#include <deque>
#include <map>

#include "client/producer/results.h"
#include "client/producer/session.h"

namespace millrace::client::producer {

// A copy of a record that owns its bytes.
class OwnedRecord {
 public:
  // Sets the timestamp to `now_ms` if there is none, so that it does not depend on the wait.
  OwnedRecord(const Record& record, int64_t now_ms);

  const Record& get() const { return record_; }

 private:
  SharedBytes bytes_;
  Record record_;
};

// A send that could not be accepted at once.
struct WaitingSend {
  Accumulator::Ticket ticket;
  OwnedRecord record;
  OnDelivery on_delivery;
  bool urgent = false;
};

// Where sends wait for their topic and for room. Each topic has a line, so that order is kept and an unknown
// topic holds up no other. One loop.
class WaitingRoom {
 public:
  WaitingRoom(const Config& config, Cluster& cluster, Accumulator& accumulator, Results& results,
              Session& session)
      : config_(config), cluster_(cluster), accumulator_(accumulator), results_(results), session_(session) {}

  // Says when the record is in the buffer, or why it never will be.
  io::Future<Outcome<>> enter(WaitingSend send);

 private:
  struct Place {
    WaitingSend send;
    io::Instant deadline;
    io::Promise<Outcome<>> promise;
  };
  using Line = std::deque<Place>;

  io::Task<> serve(std::string topic, Line& line);
  io::Task<Outcome<>> admit(Place& place, Line& line);
  io::Task<Outcome<>> find_topic(Line& line);
  io::Task<Outcome<>> find_partition(const Record& record);
  void dismiss(Place& place, Outcome<> outcome);

  const Config& config_;
  Cluster& cluster_;
  Accumulator& accumulator_;
  Results& results_;
  Session& session_;
  std::map<std::string, Line> lines_;
  io::Scope serving_;
};

}  // namespace millrace::client::producer
