// The job, done with librdkafka's cheapest calls: a batch at a time, and no copy that can be avoided.
#include <array>
#include <map>

#include <librdkafka/rdkafka.h>

#include "clients.h"

namespace millrace::bench {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr int kLongestSilenceMs = static_cast<int>(kLongestSilence.count());

std::array<char, 512> complaint;

bool try_to_set(rd_kafka_conf_t* conf, const std::string& name, const std::string& value) {
  return rd_kafka_conf_set(conf, name.c_str(), value.c_str(), complaint.data(), complaint.size()) == 0;
}

void set_all(rd_kafka_conf_t* conf, const Settings& settings) {
  for (const auto& [name, value] : settings) {
    if (!try_to_set(conf, name, value)) fail("{}", complaint.data());
  }
}

// Takes over `conf`.
struct Client {
  Client(rd_kafka_type_t type, rd_kafka_conf_t* conf, const Job& job) {
    set_all(conf, {{"bootstrap.servers", job.brokers}, {"socket.nagle.disable", "true"}, {"log_level", "3"}});
    // Only later releases have this.
    try_to_set(conf, "enable.metrics.push", "false");
    handle = rd_kafka_new(type, conf, complaint.data(), complaint.size());
    if (handle == nullptr) fail("{}", complaint.data());
    topic = rd_kafka_topic_new(handle, job.topic.c_str(), nullptr);
    // Spares the first records a detour through the queue of those without a partition.
    const rd_kafka_metadata_t* metadata = nullptr;
    if (const auto error = rd_kafka_metadata(handle, 0, topic, &metadata, kLongestSilenceMs)) {
      fail("{}", rd_kafka_err2str(error));
    }
    rd_kafka_metadata_destroy(metadata);
  }
  Client(const Client&) = delete;
  ~Client() {
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(handle);
  }

  rd_kafka_t* handle = nullptr;
  rd_kafka_topic_t* topic = nullptr;
};

void on_delivery(rd_kafka_t*, const rd_kafka_message_t* message, void* checker) {
  if (message->err != 0) fail("a record was not stored: {}", rd_kafka_err2str(message->err));
  static_cast<DeliveryChecker*>(checker)->check(message->partition, message->offset);
}

void on_record(rd_kafka_message_t* message, void* checker) {
  if (message->err != 0) fail("a fetch failed: {}", rd_kafka_message_errstr(message));
  static_cast<RecordChecker*>(checker)->check(static_cast<std::uint32_t>(message->partition),
                                              {static_cast<const char*>(message->payload), message->len});
}

// The call waits until it has as many as it is asked for.
ssize_t take_batch(rd_kafka_queue_t* queue, std::size_t left, RecordChecker& checker) {
  std::array<rd_kafka_message_t*, kRecordsPerPoll> messages;
  const ssize_t given = rd_kafka_consume_batch_queue(queue, kLongestSilenceMs, messages.data(),
                                                     std::min(messages.size(), left));
  for (ssize_t index = 0; index < given; ++index) {
    rd_kafka_message_t* message = messages[static_cast<std::size_t>(index)];
    on_record(message, &checker);
    rd_kafka_message_destroy(message);
  }
  return given;
}

}  // namespace

std::string library_name() { return fmt::format("librdkafka {}", rd_kafka_version_str()); }

void produce(const Job& job, DeliveryChecker& checker) {
  const Shape& shape = job.shape;
  // librdkafka borrows each record from this ring until its result is in.
  const std::size_t turn_bytes = shape.partitions * shape.batch_records * shape.stored_record_bytes();
  const std::size_t ring_turns = std::max<std::size_t>(kUnacknowledgedBytes / turn_bytes, 1);
  std::vector<char> ring(ring_turns * shape.partitions * shape.batch_records * shape.record_bytes);

  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  set_all(conf, {{"enable.idempotence", "true"},
                 {"acks", "all"},
                 {"batch.size", std::to_string(kBatchBytes)},
                 {"linger.ms", std::to_string(kLingerMs)},
                 {"max.in.flight.requests.per.connection", std::to_string(kRequestsInFlight)},
                 {"queue.buffering.max.messages", "10000000"}});
  rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
  rd_kafka_conf_set_opaque(conf, &checker);
  const Client client(RD_KAFKA_PRODUCER, conf, job);

  std::vector<rd_kafka_message_t> messages(shape.batch_records);
  const int count = static_cast<int>(messages.size());
  char* place = nullptr;
  for (std::uint32_t turn = 0; turn < job.turns; ++turn) {
    if (turn % ring_turns == 0) place = ring.data();
    for (std::uint32_t partition = 0; partition < shape.partitions; ++partition) {
      Stamp stamp{partition, turn * shape.batch_records};
      while (stamp.sequence - checker.count(partition) > static_cast<std::int64_t>(ring_turns - 1) * count) {
        if (rd_kafka_poll(client.handle, kLongestSilenceMs) == 0) fail("no record was acknowledged");
      }
      for (rd_kafka_message_t& message : messages) {
        write_record(stamp, {place, shape.record_bytes});
        message = {.payload = place, .len = shape.record_bytes};
        place += shape.record_bytes;
        ++stamp.sequence;
      }
      if (rd_kafka_produce_batch(client.topic, static_cast<int>(partition), 0, messages.data(), count) !=
          count) {
        fail("librdkafka refused a record: {}", rd_kafka_err2str(messages.back().err));
      }
    }
  }
  if (const auto error = rd_kafka_flush(client.handle, kLongestSilenceMs))
    fail("{}", rd_kafka_err2str(error));
}

void consume(const Job& job, RecordChecker& checker) {
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  set_all(conf, {{"check.crcs", "true"},
                 {"enable.auto.commit", "false"},
                 {"enable.auto.offset.store", "false"},
                 {"auto.offset.reset", "error"},
                 {"isolation.level", "read_uncommitted"},
                 {"max.partition.fetch.bytes", std::to_string(kPartitionFetchBytes)},
                 {"fetch.wait.max.ms", std::to_string(kFetchWaitMs)}});
  // A release without this setting pauses for a second whenever its queue fills, so there the queue must not.
  if (!try_to_set(conf, "fetch.queue.backoff.ms", "10")) {
    set_all(conf, {{"queued.min.messages", "10000000"}, {"queued.max.messages.kbytes", "2097151"}});
  }
  const Client client(RD_KAFKA_CONSUMER, conf, job);
  rd_kafka_queue_t* queue = rd_kafka_queue_new(client.handle);
  const auto partitions = static_cast<int>(job.shape.partitions);
  for (int partition = 0; partition < partitions; ++partition) {
    checked(rd_kafka_consume_start_queue(client.topic, partition, 0, queue), "starting to consume");
  }
  const bool by_callback = std::getenv("BENCH_CONSUME_BY_CALLBACK") != nullptr;
  while (checker.count() < job.records()) {
    const ssize_t given = by_callback
                              ? rd_kafka_consume_callback_queue(queue, kLongestSilenceMs, on_record, &checker)
                              : take_batch(queue, job.records() - checker.count(), checker);
    if (given <= 0) fail("read {} of {} records", checker.count(), job.records());
  }
  for (int partition = 0; partition < partitions; ++partition) {
    checked(rd_kafka_consume_stop(client.topic, partition), "ceasing to consume");
  }
  rd_kafka_queue_destroy(queue);
}

}  // namespace millrace::bench
