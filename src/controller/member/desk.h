#pragma once

#include <memory>

#include "controller/member/context.h"
#include "controller/member/warden.h"

namespace millrace::controller {

// Answers what brokers, its own among them, ask of the controller. Out of office it refuses, and says who
// holds the role. On the control loop; a call may be cancelled at any point.
class Desk {
 public:
  explicit Desk(const Context& context) : context_(context) {}

  // Once the sequencer has taken over in a cluster. See Warden.
  void begin_term(BrokerId deposed, metadata::BrokerEpoch deposed_epoch);

  io::Task<protocol::RegisterMemberResponse> answer(protocol::RegisterMemberRequest request);
  io::Task<protocol::MemberHeartbeatResponse> answer(protocol::MemberHeartbeatRequest request);
  io::Task<protocol::AlterIsrResponse> answer(protocol::AlterIsrRequest request);
  io::Task<protocol::ReserveProducerIdsResponse> answer(protocol::ReserveProducerIdsRequest request);
  io::Task<protocol::EnsureTopicsResponse> answer(protocol::EnsureTopicsRequest request);

  // Whether this is the controller, and the sender the present process of a broker of its cluster.
  io::Task<Result<>> admit(protocol::Sender sender);
  protocol::Standing standing(const Result<>& outcome = {}) const;

  void on_heartbeats_ended(BrokerId broker);
  bool in_touch() const { return warden_ && warden_->in_touch(); }

 private:
  struct Admission {
    metadata::BrokerEpoch epoch;  // Not valid if the draft was full.
    ProducerIdBlock producer_ids;
  };

  io::Task<> end_term_when_over(metadata::ControllerEpoch term);
  io::Task<Result<>> admit_unregistered(protocol::Sender sender);
  io::Task<Result<Admission>> enrol(Registration registration, metadata::BrokerEpoch replaces);
  Result<Admission> decide_enrolment(Draft& draft, const Registration& registration,
                                     metadata::BrokerEpoch replaces) const;
  io::Task<Error> judge_duplicate(Registration registration, Error refusal);
  void note_heartbeat(const protocol::MemberHeartbeatRequest& request);
  void add_roll(protocol::MemberHeartbeatResponse& response, int64_t known_version) const;

  const Context& context_;
  std::unique_ptr<Warden> warden_;  // Only a cluster's controller has one.
  io::Scope scope_;
};

}  // namespace millrace::controller
