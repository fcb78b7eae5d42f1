#pragma once

#include <memory>
#include <string>

#include "wire.h"

namespace millrace::bench {

// What one connection says, a request at a time. It is the same for every broker.
class Conversation {
 public:
  virtual ~Conversation() = default;

  // With its header, and without its length.
  virtual Writer request() const = 0;
  // Takes the body of the reply and returns its error code. After an error the request stays the same.
  virtual std::int16_t take_reply(Reader reply) = 0;
  // Whether it may stop here and leave nothing open.
  virtual bool at_rest() const = 0;
  virtual std::int64_t committed() const = 0;
};

// `name` is that of the group, or the transactional id.
struct Party {
  std::string name;
  std::string topic;
  std::int32_t partition = 0;
  std::size_t record_bytes = 0;
};

// Commits the offsets 1, 2, 3 and so on, as a consumer that assigns itself its partition.
std::unique_ptr<Conversation> committing_offsets(Party party);
// Commits one record a transaction: its name and a count, padded with dots. One in a hundred is aborted.
std::unique_ptr<Conversation> committing_transactions(Party party);

}  // namespace millrace::bench
