#pragma once

#include <set>

#include "client/producer/results.h"
#include "client/producer/session.h"

namespace millrace::client::producer {

// The session of a producer with a transactional id. Calls take effect one at a time, in order. One loop.
//
// Under the older protocol a partition or a group joins a transaction by a request of its own. Under KIP-890
// it joins by its first write, and each transaction ends with a new epoch.
class Transactions final : public Session {
 public:
  Transactions(const Config& config, Cluster& cluster, Accumulator& accumulator, Results& results,
               io::Signal stir);

  io::Task<Outcome<>> begin() { return in_turn(begin_now()); }
  io::Task<Outcome<>> send_offsets(Offsets offsets, GroupMembership consumer) {
    return in_turn(send_offsets_now(std::move(offsets), std::move(consumer)));
  }
  io::Task<Outcome<>> commit() { return in_turn(commit_now()); }
  io::Task<Outcome<>> abort() { return in_turn(abort_now()); }
  // Ends what is open as well as it can, and fails if a record without a callback has.
  io::Task<Outcome<>> close() { return in_turn(close_now()); }

  std::optional<Identity> identity() override { return identity_; }
  void renew() override;
  bool admits(const TopicPartition& partition) override;
  void note_failure(const ClientError& error) override;
  Versions produce_versions() const override;

 private:
  enum class Phase {
    idle,
    open,
    doomed,      // It can only be aborted.
    committing,  // The coordinator may have decided, so it can only be committed.
    fenced,
  };

  io::Task<Outcome<>> in_turn(io::Task<Outcome<>> call);
  io::Task<Outcome<>> begin_now();
  io::Task<Outcome<>> send_offsets_now(Offsets offsets, GroupMembership consumer);
  io::Task<Outcome<>> commit_now();
  io::Task<Outcome<>> abort_now();
  io::Task<Outcome<>> close_now();

  io::Task<Outcome<>> initialize();
  io::Task<> add_partitions();
  io::Task<Outcome<>> write_offsets(const Offsets& offsets, const GroupMembership& consumer);
  io::Task<Outcome<>> end(bool commits);
  io::Task<Outcome<>> roll_back();
  io::Task<Outcome<>> explain_doom();
  template <typename Request>
  io::Task<Outcome<typename Request::Response>> ask_coordinator(Request request, Versions versions = {});

  Outcome<> require_open(std::string_view call) const;
  void doom(ClientError error);
  ClientError fence(const ClientError& cause);
  void finish();

  const Config& config_;
  Cluster& cluster_;
  Accumulator& accumulator_;
  Results& results_;
  io::Signal stir_;
  const Coordinator coordinator_;

  uint64_t calls_made_ = 0;
  uint64_t calls_ended_ = 0;
  io::Signal call_ended_;

  Phase phase_ = Phase::idle;
  std::optional<Identity> identity_;
  bool joins_by_writing_ = false;
  bool has_written_ = false;  // The coordinator may know of this transaction.
  bool has_failed_ = false;   // A sequence may have a gap, or a request may still be on its way.
  std::set<TopicPartition> joining_;
  std::set<TopicPartition> joined_;
  io::Scope adding_;
};

}  // namespace millrace::client::producer
