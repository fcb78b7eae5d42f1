#pragma once

#include <map>
#include <set>

#include "controller/member/context.h"
#include "controller/member/liveness.h"
#include "controller/member/mover.h"

namespace millrace::controller {

// What a cluster's controller does of its own accord during one term: it probes, fences and unfences
// brokers, sees stopping ones out, and moves leaders back and replicas about. On the control loop.
class Warden {
 public:
  struct Beat {
    metadata::LogIndex applied;
    io::Duration stuck_for;
    bool stopping;
  };

  // `deposed`, if valid, is the registration of a predecessor that could not be reached.
  Warden(const Context& context, BrokerId deposed, metadata::BrokerEpoch deposed_epoch);

  void on_heartbeat(const metadata::Broker& broker, const Beat& beat);
  void on_heartbeats_ended(BrokerId broker);
  // Does nothing if the broker has registered again.
  void fence(BrokerId broker, metadata::BrokerEpoch epoch, std::string_view why);

  bool heard_since(BrokerId broker, io::Instant when) const { return liveness_.heard_since(broker, when); }
  bool invites_takeover() const { return liveness_.invites_takeover(context_.now()); }
  // Whether this controller's own word is worth anything to the leaders beside it.
  bool in_touch() const;
  // False if a later request of the same process has been decided already.
  bool is_newest_isr_request(BrokerId broker, metadata::BrokerEpoch epoch, int64_t sequence);

 private:
  using Decision = Result<> (*)(Draft&, BrokerId, metadata::BrokerEpoch);

  struct Session {
    metadata::BrokerEpoch epoch;
    metadata::LogIndex applied;
    metadata::LogIndex catch_up_to;  // While fenced: what it must have applied to be let back.
    metadata::LogIndex handed_over_in;
    io::Instant handed_over_at;
    int64_t isr_sequence = -1;
  };

  Session& session_of(BrokerId broker, metadata::BrokerEpoch epoch);
  void see_out(const metadata::Broker& broker, Session& session);
  void change(BrokerId broker, metadata::BrokerEpoch epoch, Decision decision, std::string event);
  io::Task<> commit_change(BrokerId broker, metadata::BrokerEpoch epoch, Decision decision,
                           std::string event);
  io::Task<> patrol();
  void inspect();
  io::Task<> probe(BrokerId broker, int attempts);
  io::Task<> rebalance();
  void warn_of_internal_topics();

  const Context& context_;
  Liveness liveness_;
  std::map<BrokerId, Session> sessions_;
  std::set<BrokerId> changing_;  // One change to a broker at a time.
  std::set<BrokerId> probing_;
  io::Instant last_peer_heard_;
  io::Instant next_warning_;
  Mover mover_;
  io::Scope scope_;
};

}  // namespace millrace::controller
