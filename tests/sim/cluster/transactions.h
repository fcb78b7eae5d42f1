#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "protocol/fetch.h"
#include "sim/cluster/invariants.h"

namespace millrace::sim {

// Holds each transaction to one outcome, the one that its producer was told, in every log and for every
// reader.
class Transactions {
 public:
  using Number = int64_t;  // From 1. A transaction commits it as its group's offset.
  using Aborted = std::set<std::pair<Offset, ProducerId>>;  // As a fetch lists them.

  Transactions(Invariants& invariants, Violations& violations)
      : invariants_(invariants), violations_(violations) {}

  // One group's transactions follow each other.
  Number begin(const std::string& group);
  void on_write(Number number, const PartitionId& partition, Tag tag) { at(number).writes[tag] = partition; }
  void on_offset_sent(Number number) { at(number).has_offset = true; }
  // By a producer that has not seen itself fenced, and all of whose writes were acknowledged.
  void on_commit_asked(Number number) { at(number).may_commit = true; }
  void on_ended(Number number, bool committed) { at(number).answer = committed; }
  // The group's stable offset, after the transaction and before the next.
  void on_offset_fetched(Number number, int64_t offset);

  static Aborted aborted_in(const protocol::FetchResponse::Partition& reply);
  // Reads the batches as a client would.
  void on_read_committed(const PartitionId& partition, std::span<const Batch> batches, Aborted aborted);

  // Once no transaction is open.
  void finish();

 private:
  struct Transaction {
    std::string group;
    std::map<Tag, PartitionId> writes;
    bool has_offset = false;
    bool may_commit = false;
    std::optional<bool> answer;
    std::optional<bool> offset_took_effect;
  };

  Transaction& at(Number number) { return all_.at(static_cast<size_t>(number - 1)); }
  bool is_committed(const PartitionId& partition, Tag tag);

  Invariants& invariants_;
  Violations& violations_;
  std::vector<Transaction> all_;
  std::map<std::string, int64_t> offsets_;  // As last fetched.
};

}  // namespace millrace::sim
