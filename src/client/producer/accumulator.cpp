#include "client/producer/accumulator.h"

#include "client/producer/partitioning.h"

namespace millrace::client::producer {
namespace {

constexpr size_t kLongestTopicName = 249;

// At most, in a batch of its own.
size_t size_alone(size_t content) {
  return records::kBatchHeaderSize + records::kMaxRecordOverhead + content;
}

}  // namespace

// Holds the mutex, and wakes the loop after letting go, so that the loop does not wake only to wait for it.
class Accumulator::Lock {
 public:
  explicit Lock(Accumulator& owner) : owner_(owner) { owner_.mutex_.lock(); }
  Lock(const Lock&) = delete;
  ~Lock() {
    const bool stirs = std::exchange(owner_.needs_stir_, false) && !std::exchange(owner_.stirred_, true);
    owner_.mutex_.unlock();
    if (stirs) owner_.loop_.post([stir = io::Signal(owner_.stir_)]() mutable { stir.notify(); });
  }

 private:
  Accumulator& owner_;
};

Accumulator::Accumulator(const Context& context, const Config& config, io::Signal stir)
    : context_(context), config_(config), loop_(*io::Loop::current()), stir_(std::move(stir)) {}

void Accumulator::set_partitioner(Partitioner partitioner) {
  const Lock lock(*this);
  partitioner_ = std::move(partitioner);
}

Outcome<Accumulator::Ticket> Accumulator::offer(const Record& record, OnDelivery& on_delivery) {
  const size_t content = records::content_size(record);
  const int64_t timestamp = record.timestamp ? *record.timestamp : context_.clock.wall_ms();
  const Lock lock(*this);
  if (auto error = objection(record, content)) return failure(std::move(*error));
  const auto named = topic_named(record.topic);
  Topic& topic = named->second;
  if (topic.tickets > 0 || !short_of_room_.empty() || lack(topic, record, content) != Lack::nothing) {
    return issue_ticket(named);
  }
  const Outcome<Slot*> slot = choose(topic, record, content);
  if (!slot) return failure(slot.error());
  put(**slot, record, content, timestamp, on_delivery);
  return kAccepted;
}

Outcome<Accumulator::Ticket> Accumulator::reserve(const Record& record) {
  const Lock lock(*this);
  if (auto error = objection(record, records::content_size(record))) return failure(std::move(*error));
  return issue_ticket(topic_named(record.topic));
}

Outcome<Accumulator::Lack> Accumulator::append(Ticket ticket, const Record& record, OnDelivery& on_delivery,
                                               bool urgent) {
  const size_t content = records::content_size(record);
  const Lock lock(*this);
  if (halted_) return failure(*halted_);
  Topic& topic = tickets_.at(ticket)->second;
  Lack lacking = lack(topic, record, content);
  if (lacking == Lack::nothing && !short_of_room_.empty() && *short_of_room_.begin() < ticket) {
    lacking = Lack::room;
  }
  if (lacking == Lack::room) {
    short_of_room_.insert(ticket);
  } else {
    short_of_room_.erase(ticket);
  }
  if (lacking != Lack::nothing) return lacking;
  const Outcome<Slot*> slot = choose(topic, record, content);
  if (!slot) return failure(slot.error());
  put(**slot, record, content, record.timestamp.value_or(context_.clock.wall_ms()), on_delivery);
  if (urgent) {
    stop_lingering(**slot);
    announce(**slot);
  }
  return Lack::nothing;
}

[[gnu::always_inline]] inline std::optional<ClientError> Accumulator::objection(const Record& record,
                                                                                size_t content) const {
  if (shut_) return shut_;
  if (record.topic.empty() || record.topic.size() > kLongestTopicName) {
    return failure(Kind::invalid, "a topic's name has 1 to {} characters, not {}", kLongestTopicName,
                   record.topic.size())
        .error();
  }
  if (record.partition.value_or(0) < 0 || record.timestamp.value_or(0) < 0) {
    return failure(Kind::invalid, "a record's {} cannot be negative",
                   record.partition.value_or(0) < 0 ? "partition" : "timestamp")
        .error();
  }
  if (const size_t most = std::min(config_.max_request_size, config_.buffer_memory);
      size_alone(content) > most) {
    return failure(Kind::invalid, "a record for {} needs {} bytes, and {} is {}", topic_subject(record.topic),
                   size_alone(content),
                   most == config_.max_request_size ? "max.request.size" : "buffer.memory", size_t{most})
        .error();
  }
  return std::nullopt;
}

Accumulator::Topics::iterator Accumulator::topic_named(std::string_view name) {
  if (last_topic_ != topics_.end() && last_topic_->first == name) return last_topic_;
  last_topic_ = topics_.find(name);
  if (last_topic_ == topics_.end()) last_topic_ = topics_.try_emplace(std::string(name)).first;
  return last_topic_;
}

Accumulator::Ticket Accumulator::issue_ticket(Topics::iterator topic) {
  ++topic->second.tickets;
  tickets_.emplace_hint(tickets_.end(), next_serial_, topic);
  return next_serial_++;
}

void Accumulator::withdraw(Ticket ticket) {
  const Lock lock(*this);
  short_of_room_.erase(ticket);
  const Topics::iterator topic = tickets_.extract(ticket).mapped();
  if (--topic->second.tickets > 0 || topic->second.view) return;
  topics_.erase(topic);
  last_topic_ = topics_.end();
}

Accumulator::Lack Accumulator::lack(const Topic& topic, const Record& record, size_t content) const {
  if (!topic.view) return Lack::topic;
  if (static_cast<size_t>(record.partition.value_or(0)) >= topic.view->partitions.size()) {
    return Lack::partition;
  }
  return used_ + size_alone(content) > config_.buffer_memory ? Lack::room : Lack::nothing;
}

Outcome<Accumulator::Slot*> Accumulator::choose(Topic& topic, const Record& record, size_t content) {
  if (record.partition) return topic.slots[static_cast<size_t>(*record.partition)].get();
  if (partitioner_) return ask_partitioner(topic, record);
  if (record.key) return topic.slots[partition_of_key(*record.key, topic.view->partitions.size())].get();
  return &rotate(topic, content);
}

Outcome<Accumulator::Slot*> Accumulator::ask_partitioner(Topic& topic, const Record& record) {
  const auto count = static_cast<int32_t>(topic.view->partitions.size());
  try {
    const int32_t chosen = partitioner_(record, count);
    if (chosen >= 0 && chosen < count) return topic.slots[static_cast<size_t>(chosen)].get();
    return failure(Kind::invalid, "the partitioner chose partition {}, but {} has {}", chosen,
                   topic_subject(record.topic), count);
  } catch (const std::exception& error) {
    return failure(Kind::invalid, "the partitioner failed: {}", error.what());
  } catch (...) {
    return failure(Kind::invalid, "the partitioner threw an exception");
  }
}

Accumulator::Slot& Accumulator::rotate(Topic& topic, size_t content) {
  if (Slot& last = *topic.slots[topic.turn];
      !config_.rotates_by_record && last.closings_ == topic.closings_at_turn) {
    if (last.open_->size_with(content) <= config_.batch_size) return last;
    close_batch(last);
  }
  topic.turn = partition_after(topic.turn, *topic.view);
  Slot& slot = *topic.slots[topic.turn];
  if (slot.open_ && slot.open_->size_with(content) > config_.batch_size) close_batch(slot);
  topic.closings_at_turn = slot.closings_;
  return slot;
}

void Accumulator::put(Slot& slot, const Record& record, size_t content, int64_t timestamp,
                      OnDelivery& on_delivery) {
  if (slot.open_ && slot.open_->size_with(content) > config_.batch_size) close_batch(slot);
  if (!slot.open_) open_batch(slot, content);
  Batch& batch = *slot.open_;
  const size_t before = batch.size();
  size_t charge = on_delivery ? sizeof(Batch::Listener) : 0;
  batch.add(record, content, timestamp, on_delivery, config_.batch_size);
  charge += batch.size() - before;
  batch.lease->bytes += charge;
  used_ += charge;
  if (batch.size_with(0) >= config_.batch_size) close_batch(slot);
}

// The partition's last batch says how much room to start with, so that quiet partitions hold little.
void Accumulator::open_batch(Slot& slot, size_t content) {
  const size_t room = std::max(size_alone(content), std::min(2 * slot.last_size_, config_.batch_size));
  Batch::Storage storage;
  if (room == config_.batch_size && !spares_.empty()) {
    storage = std::move(spares_.back());
    spares_.pop_back();
  } else {
    storage.bytes = SharedBytes::allocate(room);
  }
  slot.open_ = std::make_unique<Batch>(std::move(storage), context_.clock.now());
  slot.open_->lease = {next_serial_, sizeof(Batch) + records::kBatchHeaderSize};
  used_ += slot.open_->lease->bytes;
  unfinished_.insert(unfinished_.end(), next_serial_++);
  slot.lingering_ = lingering_.insert(lingering_.end(), &slot);
  needs_stir_ |= !timer_set_ && !slot.announced_;
}

void Accumulator::close_batch(Slot& slot) {
  stop_lingering(slot);
  slot.last_size_ = slot.open_->size();
  ++slot.closings_;
  slot.closed_.push_back(std::move(slot.open_));
  announce(slot);
}

void Accumulator::stop_lingering(Slot& slot) {
  if (slot.lingering_) lingering_.erase(*std::exchange(slot.lingering_, std::nullopt));
}

void Accumulator::announce(Slot& slot) {
  if (std::exchange(slot.announced_, true)) return;
  announced_.push_back(&slot);
  needs_stir_ = true;
}

// A topic that seems to be gone keeps its last partitions: its records then wait for it, or time out.
void Accumulator::learn(const Cluster& cluster) {
  const Lock lock(*this);
  for (auto& [name, topic] : topics_) {
    auto view = cluster.find(name);
    if (!view || view->partitions.empty() || view == topic.view) continue;
    const size_t count = view->partitions.size();
    if (!topic.view) topic.turn = context_.random.below(count);
    if (topic.turn >= count || !view->partitions[topic.turn].leader.valid()) topic.closings_at_turn.reset();
    while (topic.slots.size() < count) {
      const auto index = static_cast<int32_t>(topic.slots.size());
      topic.slots.push_back(std::make_unique<Slot>(TopicPartition{name, index}, slot_count_++));
    }
    topic.view = std::move(view);
  }
}

void Accumulator::collect(io::Instant now, std::vector<Slot*>& ready) {
  const Lock lock(*this);
  while (!lingering_.empty() && lingering_.front()->open_->opened() + config_.linger <= now) {
    announce(*lingering_.front());
    stop_lingering(*lingering_.front());
  }
  ready.insert(ready.end(), announced_.begin(), announced_.end());
  announced_.clear();
  needs_stir_ = stirred_ = false;
  timer_set_ = true;  // next_due() follows.
}

Accumulator::Taken Accumulator::take(Slot& slot, io::Instant cutoff) {
  const Lock lock(*this);
  const auto is_due = [&slot] { return slot.open_ && !slot.lingering_; };
  if (slot.closed_.empty() && is_due() && slot.open_->opened() <= cutoff) close_batch(slot);
  Taken taken;
  if (!slot.closed_.empty() && slot.closed_.front()->opened() <= cutoff) {
    taken.batch = std::move(slot.closed_.front());
    slot.closed_.pop_front();
  }
  taken.has_more = slot.announced_ = !slot.closed_.empty() || is_due();
  return taken;
}

io::Instant Accumulator::next_due() {
  const Lock lock(*this);
  timer_set_ = !lingering_.empty();
  return timer_set_ ? lingering_.front()->open_->opened() + config_.linger : io::Instant::max();
}

void Accumulator::release(const Batch::Lease& lease, Batch::Storage storage) {
  const bool is_reusable = storage.bytes.size() == config_.batch_size && storage.bytes.unique();
  const Lock lock(*this);
  used_ -= lease.bytes;
  unfinished_.erase(lease.serial);
  if (is_reusable && used_ + (spares_.size() + 1) * config_.batch_size <= config_.buffer_memory) {
    spares_.push_back(std::move(storage));
  }
}

void Accumulator::hurry() {
  const Lock lock(*this);
  while (!lingering_.empty()) {
    announce(*lingering_.front());
    stop_lingering(*lingering_.front());
  }
}

uint64_t Accumulator::mark() {
  const Lock lock(*this);
  return next_serial_;
}

bool Accumulator::has_tickets_before(uint64_t mark) {
  const Lock lock(*this);
  return !tickets_.empty() && tickets_.begin()->first < mark;
}

bool Accumulator::has_batches_before(uint64_t mark) {
  const Lock lock(*this);
  return !unfinished_.empty() && *unfinished_.begin() < mark;
}

void Accumulator::open() {
  const Lock lock(*this);
  halted_.reset();
  if (!closed_) shut_.reset();
}

void Accumulator::shut(ClientError why) {
  const Lock lock(*this);
  if (!closed_) shut_ = std::move(why);
}

void Accumulator::halt(ClientError why) {
  shut(why);
  hurry();
  const Lock lock(*this);
  halted_ = std::move(why);
  needs_stir_ = true;
}

void Accumulator::close() {
  shut({Kind::closed, "the producer is closed"});
  closed_ = true;
}

}  // namespace millrace::client::producer
