#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/broker_config.h"
#include "controller/host.h"
#include "controller/leader_link.h"
#include "controller/requests.h"
#include "io/payload.h"
#include "io/runtime.h"
#include "protocol/api_key.h"
#include "protocol/membership.h"

namespace millrace::controller {

struct MoveRequest;
struct MoveReport;

// One broker's whole part in governing the cluster: it follows the metadata log and publishes its images,
// keeps the broker registered, and is the controller when elected. A single node is always elected.
//
// Make and destroy it on runtime.control, where all its work runs; the store and the host outlive it.
// Calls that return a task are for that loop. Those that return a future are for any loop.
class Controller final : public LeaderLink {
 public:
  // Where an admin request should go.
  struct Route {
    bool here = false;
    std::optional<io::Address> address;  // Nothing while no controller is known to be alive.
    protocol::Sender sender;
  };

  // `cached` is the metadata that the broker's folder holds.
  Controller(io::Runtime& runtime, const config::BrokerConfig& config, metadata::Store& store,
             metadata::View cached, Host& host);
  ~Controller() override;

  // Once. Registers the broker, and returns when it serves an image in which it is not fenced.
  io::Task<Result<>> start(Registration self);
  // Makes start() and failure() return `why`.
  void abandon(Error why);
  io::Task<Error> failure();
  // Whether failure() returned only because the broker was unregistered, which is no fault.
  bool is_retired() const;
  // Hands over the broker's partitions and the controller's role, in bounded time.
  io::Task<> leave();
  // Finishes the image in hand and publishes no more. Nothing is decided here from now on.
  io::Task<> stop();
  // Has the newest image published once more.
  void republish();

  // These are decided here, or refused with Errc::not_controller: the broker forwards admin requests whole.
  // An answer comes once this broker serves the change.
  io::Future<Outcomes<CreatedTopic>> create_topics(std::vector<NewTopic> topics, Mode mode = Mode::commit);
  io::Future<Outcomes<TopicName>> delete_topics(std::vector<TopicName> topics);
  io::Future<Outcomes<>> grow_topics(std::vector<TopicGrowth> topics, Mode mode = Mode::commit);
  io::Future<Outcomes<>> alter_configs(std::vector<ConfigChange> changes, Mode mode = Mode::commit);
  io::Future<Outcomes<>> elect_leaders(Election election, std::vector<PartitionName> partitions);
  io::Future<Outcomes<>> alter_reassignments(std::vector<Reassignment> reassignments);
  io::Future<Outcomes<>> create_acls(std::vector<security::Acl> acls);
  io::Future<Outcomes<std::vector<security::Acl>>> delete_acls(std::vector<security::AclFilter> filters);
  io::Future<Outcomes<>> alter_users(std::vector<UserChange> changes);
  io::Future<Outcomes<>> alter_quotas(std::vector<QuotaChange> changes, Mode mode = Mode::commit);
  io::Future<Outcomes<ImportStatus>> steer_imports(std::vector<ImportStep> steps);
  io::Future<Result<MoveReport>> steer_moves(MoveRequest request);
  io::Future<Result<>> unregister_broker(BrokerId broker);

  // These reach the controller wherever it is. With default settings; a topic that exists is a success.
  io::Future<Outcomes<>> ensure_topics(std::vector<std::string> names);
  io::Future<Result<>> ensure_offsets_topic();
  io::Future<Result<>> ensure_internal_topic(std::string_view name);
  io::Future<Result<ProducerId>> next_producer_id();

  io::Future<std::vector<Result<metadata::Partition>>> alter_isr(std::vector<IsrChange> changes) override;
  metadata::BrokerEpoch broker_epoch() const override;
  io::Instant last_contact() const override;

  // For forwarding: the two ends' checks, and the wait for this broker to serve entry `index`.
  io::Future<Route> route();
  io::Future<protocol::Standing> admit(protocol::Sender sender);
  io::Future<metadata::LogIndex> published_index();
  io::Future<Result<>> await_published(metadata::LogIndex index);

  // The private APIs that are served on the control loop.
  static bool serves(protocol::ApiKey key);
  // A request's frame in, its reply's out. A heartbeat also sets `beating` to its sender.
  io::Task<Result<io::Outgoing>> answer(SharedBytes frame, BrokerId& beating);
  // The connection that carried this broker's heartbeats has closed.
  void on_heartbeats_ended(BrokerId broker);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::controller
