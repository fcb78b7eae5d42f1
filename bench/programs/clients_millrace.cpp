// The job, done with the library's public, blocking calls as any program would use them.
#include <millrace/consumer.h>
#include <millrace/producer.h>

#include "clients.h"

namespace millrace::bench {

std::string library_name() { return "Millrace"; }

void produce(const Job& job, DeliveryChecker& checker) {
  Producer producer({{"bootstrap.servers", job.brokers},
                     {"enable.idempotence", "true"},
                     {"acks", "all"},
                     {"batch.size", std::to_string(kBatchBytes)},
                     {"linger.ms", std::to_string(kLingerMs)},
                     {"max.in.flight.requests.per.connection", std::to_string(kRequestsInFlight)},
                     {"buffer.memory", std::to_string(kUnacknowledgedBytes)}});
  const auto on_delivery = [&checker](const Delivery& delivery) {
    if (delivery.error) fail("a record was not stored: {}", delivery.error->what());
    checker.check(delivery.partition, delivery.offset);
  };
  std::string value(job.shape.record_bytes, '\0');
  for (std::uint32_t turn = 0; turn < job.turns; ++turn) {
    for (std::uint32_t partition = 0; partition < job.shape.partitions; ++partition) {
      for (std::uint32_t index = 0; index < job.shape.batch_records; ++index) {
        write_record({partition, turn * job.shape.batch_records + index}, value);
        producer.send({.topic = job.topic, .value = value, .partition = static_cast<std::int32_t>(partition)},
                      on_delivery);
      }
    }
  }
  producer.close();
}

void consume(const Job& job, RecordChecker& checker) {
  Consumer consumer({{"bootstrap.servers", job.brokers},
                     {"check.crcs", "true"},
                     {"enable.auto.commit", "false"},
                     {"auto.offset.reset", "earliest"},
                     {"isolation.level", "read_uncommitted"},
                     {"max.partition.fetch.bytes", std::to_string(kPartitionFetchBytes)},
                     {"fetch.max.wait.ms", std::to_string(kFetchWaitMs)},
                     {"max.poll.records", std::to_string(kRecordsPerPoll)}});
  std::vector<TopicPartition> partitions(job.shape.partitions, {job.topic});
  for (std::int32_t number = 0; TopicPartition & partition : partitions) partition.partition = number++;
  consumer.assign(partitions);
  while (checker.count() < job.records()) {
    const Records records = consumer.poll(kLongestSilence);
    if (records.empty()) fail("read {} of {} records", checker.count(), job.records());
    for (const ConsumedRecord& record : records) {
      checker.check(static_cast<std::uint32_t>(record.partition), record.value.value_or(""));
    }
  }
  consumer.close();
}

}  // namespace millrace::bench
