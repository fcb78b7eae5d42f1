#pragma once

#include "client/channel.h"
#include "client/producer/batch.h"

namespace millrace::client::producer {

// In whose name batches are sent, and whether they may be. When an answer here changes, the sender is
// stirred. One loop.
class Session {
 public:
  virtual ~Session() = default;

  // Nothing while one is being fetched.
  virtual std::optional<Identity> identity() = 0;
  // A partition has a gap in its sequence, and needs another identity.
  virtual void renew() = 0;
  // Asked before a batch goes to the partition.
  virtual bool admits(const TopicPartition&) { return true; }
  // A record was not stored.
  virtual void note_failure(const ClientError&) {}
  // Why there is no identity yet.
  virtual std::optional<ClientError> trouble() const { return std::nullopt; }
  // Later versions name topics by id, and so would not follow one that is deleted and made again.
  virtual Versions produce_versions() const { return {.max = 12}; }
};

}  // namespace millrace::client::producer
