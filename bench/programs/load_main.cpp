// The load generator. It connects, prints {}, and answers each line of its input with a line of JSON, so that
// the runner can read the machine's clocks between commands:
//
//   produce RATE SECONDS LIMIT WINDOW   write for SECONDS, up to LIMIT records or until SIGUSR1, with at most
//                                       WINDOW batches in flight on a connection
//   flood LIMIT WINDOW                  write LIMIT records and, with the last still in flight, answer how
//                                       many each connection has had acknowledged
//   adopt COUNT...                      take it that another process wrote so many to each partition
//   read RATE PASSES                    read back and check all that was written, PASSES times over
//
// RATE is in records a second; 0 means as fast as possible.
#include <array>
#include <atomic>
#include <csignal>
#include <random>
#include <string>
#include <vector>

#include <sys/prctl.h>

#include "client.h"
#include "support.h"

namespace millrace::bench {
namespace {

std::atomic<bool> interrupted;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double percentile(Latencies& latencies, std::size_t percent) {
  const auto rank = latencies.begin() + static_cast<std::ptrdiff_t>((latencies.size() * percent - 1) / 100);
  std::nth_element(latencies.begin(), rank, latencies.end());
  return std::chrono::duration<double>(*rank).count();
}

class Generator {
 public:
  Generator(const Shape& shape, Client& client, Tally& tally)
      : shape_(shape),
        client_(client),
        tally_(tally),
        written_(shape.partitions),
        sequences_(shape.streams()) {}

  std::string produce(double rate, double seconds, std::uint64_t limit, std::uint32_t window) {
    const Schedule schedule{.per_second = rate};
    std::uint64_t sent = 0;
    // A broker that falls behind a fixed rate still gets every record, late.
    const auto elapsed = [&] {
      return rate > 0 ? static_cast<double>(sent) / rate : seconds_since(schedule.start);
    };
    do {
      send_next_batch(schedule.wait_for(sent), window);
      sent += shape_.batch_records;
    } while (sent < limit && elapsed() < seconds && !interrupted);
    interrupted = false;
    auto latencies = tally_.drain();
    const double taken = seconds_since(schedule.start);
    return fmt::format(R"({{"records": {}, "seconds": {}, "p50": {}, "p99": {}}})", sent, taken,
                       percentile(latencies, 50), percentile(latencies, 99));
  }

  std::string flood(std::uint64_t limit, std::uint32_t window) {
    for (std::uint64_t sent = 0; sent < limit; sent += shape_.batch_records)
      send_next_batch(Clock::now(), window);
    std::string json;
    for (std::uint32_t connection = 0; connection < shape_.connections; ++connection) {
      json += fmt::format(R"({}"{}": {})", json.empty() ? "" : ", ", connection,
                          tally_.acknowledged(connection) * shape_.batch_records);
    }
    return "{" + json + "}";
  }

  std::string adopt(std::span<const std::string_view> counts) {
    if (counts.size() != written_.size()) fail("adopt takes a count for each partition");
    std::ranges::transform(counts, written_.begin(), parse_number<std::uint64_t>);
    return "{}";
  }

  std::string read(double rate, std::uint32_t passes) {
    const Schedule records{.per_second = rate};
    const double byte_rate = rate * static_cast<double>(shape_.stored_record_bytes());
    std::uint64_t checked_records = 0;
    for (std::uint32_t pass = 0; pass < passes; ++pass) {
      RecordChecker checker(shape_);
      client_.read_all(written_, {byte_rate, records.wait_for(checked_records)}, checker);
      checked_records += checker.count();
    }
    return fmt::format(R"({{"records": {}, "seconds": {}}})", checked_records, seconds_since(records.start));
  }

 private:
  std::uint32_t next_stream() {
    if (!shape_.keyed) return static_cast<std::uint32_t>(batches_ % shape_.streams());
    return static_cast<std::uint32_t>(batches_ % shape_.connections * shape_.partitions +
                                      random_() % shape_.partitions);
  }

  void send_next_batch(Clock::time_point intended, std::uint32_t window) {
    const std::uint32_t stream = next_stream();
    const std::uint32_t sequence = sequences_[stream];
    sequences_[stream] += shape_.batch_records;
    tally_.admit(shape_.connection_of(stream), window);
    client_.send_batch({stream, sequence, intended});
    written_[shape_.partition_of(stream)] += shape_.batch_records;
    ++batches_;
  }

  const Shape shape_;
  Client& client_;
  Tally& tally_;
  std::vector<std::uint64_t> written_;
  std::vector<std::uint32_t> sequences_;
  std::mt19937 random_;
  std::uint64_t batches_ = 0;
};

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  while (!line.empty()) {
    words.push_back(line.substr(0, line.find_first_of(" \n")));
    line.remove_prefix(std::min(line.size(), words.back().size() + 1));
  }
  return words;
}

std::string execute(Generator& generator, std::string_view line) {
  const auto words = words_of(line);
  if (words.size() == 5 && words[0] == "produce") {
    return generator.produce(parse_number<double>(words[1]), parse_number<double>(words[2]),
                             parse_number<std::uint64_t>(words[3]), parse_number<std::uint32_t>(words[4]));
  }
  if (words.size() == 3 && words[0] == "read") {
    return generator.read(parse_number<double>(words[1]), parse_number<std::uint32_t>(words[2]));
  }
  if (words.size() == 3 && words[0] == "flood") {
    return generator.flood(parse_number<std::uint64_t>(words[1]), parse_number<std::uint32_t>(words[2]));
  }
  if (!words.empty() && words[0] == "adopt") return generator.adopt(std::span(words).subspan(1));
  fail("not a command: {}", line);
}

Shape parse_shape(std::span<char*> words) {
  const Shape shape{.record_bytes = parse_number<std::size_t>(words[0]),
                    .batch_records = parse_number<std::uint32_t>(words[1]),
                    .partitions = parse_number<std::uint32_t>(words[2]),
                    .connections = parse_number<std::uint32_t>(words[3]),
                    .followed = std::string_view(words[4]) == "follow",
                    .adopted = std::string_view(words[4]) == "adopt",
                    .keyed = std::string_view(words[5]) == "keyed",
                    .content = std::string_view(words[5]) == "lines" ? Content::log_lines : Content::noise};
  if (shape.record_bytes < sizeof(Stamp) || shape.record_bytes > kMaxRecordBytes) {
    fail("a record takes {} to {} bytes", sizeof(Stamp), kMaxRecordBytes);
  }
  if (shape.batch_records == 0 || shape.partitions == 0 || shape.connections == 0) fail("a count is zero");
  return shape;
}

[[noreturn]] void run(std::span<char*> arguments) {
  const std::string_view protocol = arguments.empty() ? "" : arguments[0];
  if (arguments.size() < 9 || (protocol != "kafka" && protocol != "floor")) {
    fail(
        "usage: bench_load kafka|floor PORT TOPIC RECORD_BYTES BATCH_RECORDS PARTITIONS CONNECTIONS "
        "produce|consume|follow|adopt noise|keyed|lines [PRODUCER_SETTING=VALUE...]");
  }
  // By default every sleep may overrun by 50 us, which would count as latency.
  checked(prctl(PR_SET_TIMERSLACK, 1), "prctl");
  std::signal(SIGUSR1, [](int) { interrupted = true; });
  const Target target{parse_number<std::uint16_t>(arguments[1]), arguments[2], arguments.subspan(9)};
  const Shape shape = parse_shape(arguments.subspan(3));
  Tally tally(shape);
  const auto client =
      (protocol == "kafka" ? connect_with_librdkafka : connect_to_floor)(target, shape, tally);
  Generator generator(shape, *client, tally);
  answer("{}");
  std::array<char, 256> line{};
  while (std::fgets(line.data(), line.size(), stdin) != nullptr) answer(execute(generator, line.data()));
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace
}  // namespace millrace::bench

int main(int argc, char** argv) { millrace::bench::run({argv + 1, argv + argc}); }
