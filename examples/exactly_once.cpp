// Exactly once: copy records to another topic, and commit the copies and the consumer's offsets in one
// transaction. Whenever this crashes, a reader with isolation.level=read_committed sees each copy once.
// That holds only inside the cluster: the lines that it prints can still repeat.

#include <chrono>

#include <millrace/consumer.h>
#include <millrace/producer.h>

#include "program.h"

namespace {

// Makes the consumer read these records again.
void go_back(millrace::Consumer& consumer, const millrace::Records& records) {
  millrace::Offsets first;
  for (const millrace::ConsumedRecord& record : records) {
    first.try_emplace({std::string(record.topic), record.partition}, record.offset);
  }
  consumer.seek(first);
}

void copy(const example::Arguments& arguments) {
  const std::string &brokers = arguments[0], &from = arguments[1], &to = arguments[2];
  const std::string &group = arguments[3], &instance = arguments[4];
  millrace::Producer producer({{"bootstrap.servers", brokers}, {"transactional.id", group + "-" + instance}});
  millrace::Consumer consumer({
      {"bootstrap.servers", brokers},
      {"group.id", group},
      {"group.instance.id", instance},
      {"auto.offset.reset", "earliest"},
      {"enable.auto.commit", "false"},
      {"isolation.level", "read_committed"},
  });
  // Before the first poll: this aborts what a crashed instance left open, which the consumer would wait for.
  producer.begin_transaction();
  consumer.subscribe({from});

  example::stop_gently();
  for (int failures = 0; !example::stopping;) {
    const millrace::Records records = consumer.poll(std::chrono::milliseconds(200));
    if (records.empty()) continue;
    try {
      for (const millrace::ConsumedRecord& record : records) {
        producer.send({.topic = to,
                       .key = record.key,
                       .value = record.value,
                       .headers = {record.headers.begin(), record.headers.end()}});
        example::print_line(record.value.value_or(""));
      }
      producer.send_offsets(consumer.positions(), consumer.membership());
      producer.commit_transaction();
      failures = 0;
    } catch (const millrace::ClientError& error) {
      // After a rebalance or a failover another try works. A record that is refused would fail for ever.
      if (error.kind() != millrace::ClientError::Kind::must_abort || ++failures == 3) throw;
      producer.abort_transaction();
      go_back(consumer, records);
    }
    producer.begin_transaction();
  }
  consumer.close();
  producer.close();
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, "BROKERS FROM TO GROUP INSTANCE", copy); }
