#include "cli/perf.h"

#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/stop.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "cli/pipes/arguments.h"
#include "cli/pipes/perf_run.h"
#include "client/caller.h"
#include "client/settings.h"
#include "config/text.h"
#include "io/real/system.h"

namespace millrace::cli {
namespace {

constexpr int64_t kDefaultRecordBytes = 100;
constexpr int64_t kDefaultPartitions = 6;
// Unless told, a run ends at whichever of these comes first.
constexpr int64_t kDefaultBytes = 100'000'000;
constexpr std::chrono::seconds kDefaultDuration(10);

constexpr std::pair<const char*, double> kPercentiles[] = {
    {"p50", 0.5}, {"p95", 0.95}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}};

struct PerfOptions {
  kit::ClientFlags client;
  kit::Consent consent;
  std::optional<std::string> topic;
  std::optional<std::string> only;
  std::optional<int64_t> records;
  std::optional<int64_t> duration;
  std::optional<int64_t> size;
  std::optional<int64_t> rate;
  std::optional<int64_t> partitions;
  std::optional<int64_t> replicas;
};

PerfPlan plan_from(const PerfOptions& options) {
  PerfPlan plan{
      .settings = options.client.settings(
          {{"max.block.ms", "30000"}, {"request.timeout.ms", "10s"}, {"auto.offset.reset", "earliest"}}),
      .topic = options.topic.value_or(fmt::format("millrace-perf-{:016x}", io::SystemRandom().next())),
      .produces = options.only != "consume",
      .consumes = options.only != "produce",
      .records = options.records.value_or(INT64_MAX),
      .record_bytes = options.size.value_or(kDefaultRecordBytes),
      .rate = options.rate};
  if (!plan.produces && (!options.topic || options.size || options.rate)) {
    throw kit::UsageError("--only consume needs a topic, and takes no --size or --rate");
  }
  const int64_t largest =
      client::or_throw(client::ClientSettings::parse(plan.settings)).number("max.request.size");
  if (plan.record_bytes < kSmallestPerfRecord || plan.record_bytes > largest) {
    throw kit::UsageError(
        fmt::format("--size must be from {} bytes to max.request.size, {}", kSmallestPerfRecord, largest));
  }
  if (options.duration && *options.duration <= 0) throw kit::UsageError("--duration must be above zero");
  if (options.duration) plan.duration = std::chrono::milliseconds(*options.duration);
  if (plan.produces && !options.records && !options.duration) {
    plan.records = std::max<int64_t>(kDefaultBytes / plan.record_bytes, 1);
    plan.duration = kDefaultDuration;
  }
  return plan;
}

bool holds_records(Admin& admin, const std::string& topic) {
  std::vector<TopicPartition> partitions;
  for (int32_t number = count_partitions(admin, topic); number > 0;) partitions.push_back({topic, --number});
  return admin.offsets_at(partitions, kEnd) != admin.offsets_at(partitions, kBeginning);
}

void describe(const PerfOptions& options, const PerfPlan& plan) {
  if (options.client.json) {
    return kit::print_json(kit::JsonObject{{"topic", kit::or_null(options.topic)},
                                           {"produce", plan.produces},
                                           {"consume", plan.consumes},
                                           {"dry_run", true}});
  }
  const std::string topic =
      options.topic ? "topic " + config::in_quotes(plan.topic) : "a new topic, and delete it";
  kit::say(plan.produces
               ? fmt::format("Would write random records of {} bytes to {}.", plan.record_bytes, topic)
               : fmt::format("Would read {}.", topic));
}

template <typename Number>
Number narrowed(int64_t number, std::string_view option) {
  if (!std::in_range<Number>(number))
    throw kit::UsageError(fmt::format("{}: {} is too many", option, number));
  return static_cast<Number>(number);
}

PerfResult run_on_new_topic(Admin& admin, const PerfOptions& options, const PerfPlan& plan) {
  NewTopic topic{plan.topic,
                 narrowed<int32_t>(options.partitions.value_or(kDefaultPartitions), "--partitions")};
  if (options.replicas) topic.replicas = narrowed<int16_t>(*options.replicas, "--replicas");
  const auto remove = [&] {
    try {
      admin.delete_topic(plan.topic);
    } catch (const ClientError& error) {
      kit::complain(fmt::format("topic {} is left behind: {}", config::in_quotes(plan.topic), error.what()));
    }
  };
  admin.create_topic(topic);
  try {
    const PerfResult result = run_perf(plan);
    remove();
    return result;
  } catch (const std::runtime_error&) {
    remove();
    throw;
  }
}

double per_second(int64_t count, const PerfFigures& figures) {
  return count == 0 ? 0 : static_cast<double>(count) / figures.elapsed.count();
}

double millis_at(double share, const PerfFigures& figures) {
  return std::chrono::duration<double, std::milli>(figures.latencies.percentile(share)).count();
}

// Whole numbers, since the JSON writer gives every fraction an exponent.
kit::Json json_of(const PerfFigures& figures) {
  kit::JsonObject latencies;
  for (const auto& [name, share] : kPercentiles)
    latencies[name] = std::llround(1000 * millis_at(share, figures));
  return kit::JsonObject{{"records", figures.records},
                         {"bytes", figures.bytes},
                         {"elapsed_us", std::llround(1e6 * figures.elapsed.count())},
                         {"records_per_second", std::llround(per_second(figures.records, figures))},
                         {"bytes_per_second", std::llround(per_second(figures.bytes, figures))},
                         {"latency_us", figures.latencies.count() > 0 ? kit::Json(latencies) : kit::Json()}};
}

std::vector<std::string> row_of(std::string side, const PerfFigures& figures) {
  std::vector<std::string> cells{std::move(side), std::to_string(figures.records),
                                 fmt::format("{:.2f}", figures.elapsed.count()),
                                 fmt::format("{:.0f}", per_second(figures.records, figures)),
                                 kit::size_text(std::llround(per_second(figures.bytes, figures)))};
  for (const auto& [name, share] : kPercentiles) {
    cells.push_back(figures.latencies.count() > 0 ? fmt::format("{:.2f} ms", millis_at(share, figures)) : "");
  }
  return cells;
}

void report(const PerfPlan& plan, const PerfResult& result, bool json) {
  if (json) {
    return kit::print_json(
        kit::JsonObject{{"topic", plan.topic},
                        {"produce", plan.produces ? json_of(result.produced) : kit::Json()},
                        {"consume", plan.consumes ? json_of(result.consumed) : kit::Json()}});
  }
  std::vector<std::string> headings{"SIDE", "RECORDS", "SECONDS", "RECORDS/S", "BYTES/S"};
  for (const auto& [name, share] : kPercentiles) headings.push_back(config::uppercase(name));
  kit::Table table(headings);
  if (plan.produces) table.add(row_of("produce", result.produced));
  if (plan.consumes) table.add(row_of("consume", result.consumed));
  table.print();
}

int perf(const PerfOptions& options) {
  const PerfPlan plan = plan_from(options);
  Admin admin(plan.settings);
  const bool pollutes = options.topic && holds_records(admin, plan.topic) && plan.produces;
  const auto question =
      fmt::format("Topic {} holds records. Add random ones?", config::in_quotes(plan.topic));
  if (options.consent.dry_run || (pollutes && !options.consent.given(question))) {
    describe(options, plan);
    return kit::kSuccess;
  }
  kit::catch_stop_signals();
  report(plan, options.topic ? run_perf(plan) : run_on_new_topic(admin, options, plan), options.client.json);
  return kit::stop_requested() ? kit::kInterrupted : kit::kSuccess;
}

}  // namespace

void add_perf_commands(kit::Command& root) {
  kit::Command& command =
      root.subcommand("perf", "Measure rates and latencies, producing and consuming at once");
  auto& options = command.keep<PerfOptions>();
  const auto topic =
      command.option("topic", options.topic, "By default a new one, which is deleted afterwards")
          .shown_as("TOPIC");
  kit::add_client_flags(command, options.client);
  command.option("--only", options.only, "Just produce, or just read what the topic holds")
      .one_of({"produce", "consume"});
  add_number(command, "-n,--records", options.records, 1, "Stop after N records");
  command
      .parsed_option(
          "-d,--duration",
          [&options](const std::string& text) { options.duration = kit::parse_duration(text); },
          "Stop after this long; without either, after 100 MB or 10s")
      .shown_as("DURATION");
  command
      .parsed_option(
          "-s,--size", [&options](const std::string& text) { options.size = kit::parse_size(text); },
          "Of each record; 100 bytes by default")
      .shown_as("SIZE");
  add_number(command, "--rate", options.rate, 1, "Records a second; by default as many as possible");
  add_number(command, "-p,--partitions", options.partitions, 1, "Of the new topic; 6 by default")
      .excludes(topic);
  add_number(command, "-r,--replicas", options.replicas, 1, "Of the new topic").excludes(topic);
  kit::add_consent_flags(command, options.consent);
  command.footer(
      R"(Latency runs from when a record was due, to its acknowledgement and to its consumer. Without --rate it is
mostly time spent in the producer's buffer.

Examples:
  millrace perf
  millrace perf --rate 10000 --duration 30s --size 1KiB -X linger.ms=0 --replicas 3)");
  command.runs([&options] { return perf(options); });
}

}  // namespace millrace::cli
