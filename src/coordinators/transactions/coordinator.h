#pragma once

#include <expected>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "coordinators/capacity.h"
#include "coordinators/deadlines.h"
#include "coordinators/state_machine.h"
#include "coordinators/transactions/commands.h"

namespace millrace::coordinators {

struct TransactionSettings {
  io::Millis id_expiration;
  int32_t home = 0;               // The partition of __transaction_state,
  int32_t coordinator_epoch = 0;  // and its leader epoch.
  std::shared_ptr<Capacity> capacity = std::make_shared<Capacity>();
};

// The transactional ids of one partition of __transaction_state. The rules for each command are in rules.cpp.
class TransactionCoordinator final : public StateMachine {
 public:
  // How long a command waits for the markers of the last transaction before it is told
  // CONCURRENT_TRANSACTIONS. Clients pause after that code for far longer than markers usually take.
  static constexpr io::Millis kMarkerWait{100};

  TransactionCoordinator(TransactionSettings settings, EndingSink sink)
      : settings_(std::move(settings)), sink_(std::move(sink)) {}

  Result<> replay(ByteView key, std::optional<ByteView> value) override;
  void start(Step& step) override;
  std::optional<io::Instant> next_deadline() const override { return deadlines_.next(); }
  void expire(Step& step) override;

  // A fenced producer is told PRODUCER_FENCED, which older versions of a request must translate.
  void submit(Step& step, TransactionCommand command, Reply<TransactionVerdict> reply);
  // Every partition of `ending` has its marker.
  void on_marked(Step& step, const Ending& ending);

  // The partitions that `producer` may write to now; none if it has no transaction open.
  std::expected<const PartitionsByTopic*, protocol::ErrorCode> open_partitions(
      std::string_view transactional_id, const ProducerIdentity& producer) const;
  const Transaction* find(std::string_view transactional_id) const;

  // Calls `visit(transactional_id, transaction)` in order of id.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [id, slot] : slots_) visit(id, slot.transaction);
  }

 private:
  struct Slot;
  struct Due {
    Slot* slot;
    bool ends_wait;
  };

  struct Slot {
    Slot(Deadlines<Due>& deadlines, std::shared_ptr<Capacity> capacity, const std::string& name)
        : claim(std::move(capacity), Capacity::Kind::transactional_id, name),
          deadline(deadlines, {this, false}),
          wait(deadlines, {this, true}) {}

    Capacity::Claim claim;
    const std::string* id = nullptr;  // Its key.
    Transaction transaction;
    std::shared_ptr<const Ending> ending;
    std::vector<std::pair<TransactionCommand, Reply<TransactionVerdict>>> waiting;
    Deadlines<Due>::Entry deadline;  // The timeout of an open transaction, or else the expiry of the id.
    Deadlines<Due>::Entry wait;
  };

  Slot* find_slot(std::string_view transactional_id);
  Slot& slot_for(const std::string& transactional_id);
  // The one way in which a transaction changes.
  bool store(Step& step, const std::string& transactional_id, Transaction next);
  void follow_up(Step& step, Slot& slot);
  void on_deadline(Step& step, Slot& slot);

  TransactionVerdict decide(Step& step, const TransactionCommand& command, const InitProducer& init);
  TransactionVerdict decide(Step& step, const TransactionCommand& command, const AddPartitions& add);
  TransactionVerdict decide(Step& step, const TransactionCommand& command, const EndTransaction& end);
  TransactionVerdict end_in_same_epoch(Step& step, Slot& slot, const ProducerIdentity& producer,
                                       bool commits);
  TransactionVerdict hand_out_next_epoch(Step& step, Slot& slot, ProducerId spare_id);
  // `previous` is who may learn the epoch that follows.
  bool end_in_next_epoch(Step& step, Slot& slot, bool commits, ProducerIdentity previous);

  const TransactionSettings settings_;
  const EndingSink sink_;
  Deadlines<Due> deadlines_;
  std::map<std::string, Slot, std::less<>> slots_;
};

}  // namespace millrace::coordinators
