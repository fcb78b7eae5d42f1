// Does one side of the job and prints its figures as JSON. The CPU is the whole process's, from its launch.
#include <ctime>

#include "clients.h"

int main(int argc, char** argv) {
  using namespace millrace::bench;
  const std::vector<std::string_view> words(argv, argv + argc);
  if (words.size() != 8 || (words[1] != "produce" && words[1] != "consume")) {
    fail("usage: {} produce|consume PORT TOPIC RECORD_BYTES RECORDS_A_TURN PARTITIONS TURNS", words[0]);
  }
  const Job job{.brokers = fmt::format("127.0.0.1:{}", parse_number<std::uint16_t>(words[2])),
                .topic = std::string(words[3]),
                .shape = {.record_bytes = parse_number<std::size_t>(words[4]),
                          .batch_records = parse_number<std::uint32_t>(words[5]),
                          .partitions = parse_number<std::uint32_t>(words[6]),
                          .connections = 1},
                .turns = parse_number<std::uint32_t>(words[7])};
  if (job.shape.record_bytes < sizeof(Stamp) || job.shape.record_bytes > kMaxRecordBytes ||
      job.records() == 0) {
    fail("there must be records, of {} to {} bytes", sizeof(Stamp), kMaxRecordBytes);
  }

  DeliveryChecker deliveries(job.shape);
  RecordChecker records(job.shape);
  words[1] == "produce" ? produce(job, deliveries) : consume(job, records);
  const std::uint64_t done = deliveries.count() + records.count();
  if (done != job.records()) fail("{} records were checked, not {}", done, job.records());
  answer(fmt::format(R"({{"library": "{}", "records": {}, "cpu": {}}})", library_name(), done,
                     static_cast<double>(std::clock()) / CLOCKS_PER_SEC));
}
