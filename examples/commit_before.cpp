// At most once: commit, then handle the records. A crash in between skips those that were not yet handled.

#include <chrono>

#include <millrace/consumer.h>

#include "program.h"

namespace {

void consume(const example::Arguments& arguments) {
  millrace::Consumer consumer({
      {"bootstrap.servers", arguments[0]},
      {"group.id", arguments[2]},
      {"group.instance.id",
       arguments[3]},  // After a crash, the same instance gets its partitions back at once.
      {"auto.offset.reset", "earliest"},
      {"enable.auto.commit", "false"},
  });
  consumer.subscribe({arguments[1]});

  example::stop_gently();
  while (!example::stopping) {
    const millrace::Records records = consumer.poll(std::chrono::milliseconds(200));
    if (records.empty()) continue;
    try {
      consumer.commit();
    } catch (const millrace::ClientError& error) {
      // The group has moved on. Leave these records to the partitions' next owners.
      if (error.kind() != millrace::ClientError::Kind::rebalanced) throw;
      continue;
    }
    for (const millrace::ConsumedRecord& record : records) example::print_line(record.value.value_or(""));
  }
  consumer.close();
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, "BROKERS TOPIC GROUP INSTANCE", consume); }
