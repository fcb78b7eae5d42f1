#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <millrace/common.h>

namespace millrace {

// Owns no bytes: they must last until send() or deliver() returns. Null is not the same as empty.
struct Record {
  std::string_view topic;
  std::optional<std::string_view> key = std::nullopt;
  std::optional<std::string_view> value = std::nullopt;
  std::vector<Header> headers = {};
  std::optional<int32_t> partition = std::nullopt;
  std::optional<int64_t> timestamp = std::nullopt;  // Now, if left out.
};

// What became of a record.
struct Delivery {
  int32_t partition = -1;
  int64_t offset = -1;  // Stays -1 with acks=0.
  int64_t timestamp = -1;
  std::optional<ClientError> error = std::nullopt;
};

// Runs on the producer's own thread, in order within a partition. It must not throw, or call the producer.
using OnDelivery = std::function<void(const Delivery&)>;

// Chooses a partition below `partition_count` for each record that names none.
using Partitioner = std::function<int32_t(const Record& record, int32_t partition_count)>;

// Any thread.
template <typename Form>
class BasicProducer {
  template <typename T>
  using Returns = typename Form::template Returns<T>;

 public:
  explicit BasicProducer(const Settings& settings, Form form = {});
  BasicProducer(BasicProducer&&) noexcept;
  // Waits as flush() does, and aborts an open transaction. Call close() to learn of failures.
  ~BasicProducer();

  // Before the first record.
  void set_partitioner(Partitioner partitioner);

  // Queues the record, first waiting up to max.block.ms for its topic and for room in the buffer. Unless it
  // throws, `on_delivery` is called exactly once.
  Returns<void> send(const Record& record, OnDelivery on_delivery = {});
  // Sends the record and waits until it is stored.
  Returns<Delivery> deliver(const Record& record);
  // Waits for the result of every record sent so far. Throws if one that had no callback has failed since the
  // last flush.
  Returns<void> flush();

  // These need transactional.id. The first to begin fences earlier producers with that id.
  Returns<void> begin_transaction();
  Returns<void> send_offsets(const Offsets& offsets, const GroupMembership& consumer);
  Returns<void> commit_transaction();
  Returns<void> abort_transaction();

  // As the destructor, but throws as flush() does.
  Returns<void> close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

using Producer = BasicProducer<Blocking>;

}  // namespace millrace
