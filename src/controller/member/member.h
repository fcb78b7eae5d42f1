#pragma once

#include <atomic>
#include <optional>

#include "controller/member/challenger.h"
#include "controller/member/line.h"
#include "controller/member/loop_pulse.h"
#include "controller/member/producer_id_pool.h"
#include "controller/member/publisher.h"

namespace millrace::controller {

// One process's life in the cluster: it registers, sends heartbeats, offers each image that holds its
// registration for publishing, and leaves. A single node does only the first and the third. On the control
// loop.
class Member {
 public:
  Member(const Context& context, Host& host, Desk& desk, Challenger& challenger, Publisher& publisher,
         ProducerIdPool& producer_ids);

  // Returns once the broker serves an image in which it is not fenced.
  io::Task<Result<>> join(Registration self);
  // Ends a join() that is waiting, and has failure() return.
  void abandon(Error why);
  io::Task<Error> failure();
  bool is_retired() const { return retired_; }
  // Hands over its partitions and the controller's role, in bounded time, and falls silent.
  io::Task<> leave();

  // These two are for any thread.
  metadata::BrokerEpoch epoch() const { return epoch_; }
  io::Instant last_contact() const { return context_.in_cluster() ? last_contact_.load() : context_.now(); }

 private:
  io::Task<Result<>> found_single_node();
  io::Task<> enter_cluster();
  io::Task<Result<>> check_divergence();
  Result<> check_cluster_id() const;
  io::Task<> track_registration();
  void renew_registration();
  io::Task<> keep_in_touch();
  io::Task<Result<>> register_once();
  io::Task<Result<>> beat_once();
  void describe_replicas(protocol::MemberHeartbeatRequest& request) const;
  void take_roll(const protocol::MemberHeartbeatResponse& response);
  template <typename Request>
  io::Task<Result<typename Request::Response>> call(Request request);
  io::Task<> hand_over_role();
  // This process's registration in `image`, if it has one.
  const metadata::Broker* own_entry(const metadata::Image& image) const;
  bool serves_unfenced() const;

  const Context& context_;
  Host& host_;
  Desk& desk_;
  Challenger& challenger_;
  Publisher& publisher_;
  ProducerIdPool& producer_ids_;
  Line line_;  // For this alone, so that heartbeats never wait behind other requests.
  LoopPulse pulse_;

  Registration self_;
  std::atomic<metadata::BrokerEpoch> epoch_;
  std::atomic<io::Instant> last_contact_;
  int64_t roll_version_ = 0;
  bool registered_ = false;
  bool seen_in_log_ = false;
  bool logs_checked_ = false;
  bool stopping_ = false;
  bool retired_ = false;
  std::optional<Error> failure_;
  io::Scope heartbeats_;
  io::Scope scope_;
};

}  // namespace millrace::controller
