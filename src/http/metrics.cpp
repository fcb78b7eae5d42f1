// Gathers a scrape's readings, on the control loop. metrics_text.cpp writes them out.

#include "http/metrics.h"

#include <unordered_set>

#include "broker/request_memory.h"
#include "controller/controller.h"
#include "http/health.h"
#include "http/metrics_readings.h"
#include "io/signal.h"

namespace millrace::http {
namespace {

using broker::Broker;
using broker::Census;
using ReadingsPtr = std::shared_ptr<const Readings>;

constexpr io::Millis kTimeForLoops{2000};

Readings read_control_loop(const Broker& broker) {
  const broker::Node& node = broker.node();
  const replication::DataFolders& folders = broker.folders();
  Readings readings{.self = node.config.node_id,
                    .started_ms = node.started_ms,
                    .ready = readiness_of(broker).ok,
                    .logs_wanted = folders.logs_wanted,
                    .logs_opened = folders.logs_opened,
                    .disk_hung_for = broker.hung_for(),
                    .request_memory = node.memory->budget()->used(),
                    .request_memory_limit = node.memory->budget()->limit(),
                    .events = broker.events(),
                    .logins_refused = node.refused_logins.count(),
                    .denials = node.denials.count(),
                    .connections_dropped = node.closed_connections.count()};
  for (size_t folder = 0; folder < folders.size(); ++folder) {
    const io::Space space = folders.space(folder);
    readings.folders.push_back({folders.path(folder), space, folders.reserve_in(space),
                                folders.has_failed(folder),
                                folders.refuses(folder, replication::DataFolders::Writer::user)});
  }
  if (broker.stage() != Broker::Stage::serving) return readings;
  readings.image = broker.image();
  // On this loop the answer is there at once.
  readings.is_controller = node.controller->route().take().here;
  readings.controller_silence =
      std::max(node.runtime.clock.now() - node.controller->last_contact(), io::Duration());
  return readings;
}

}  // namespace

struct Metrics::Parts {
  io::Task<> run_round();
  io::Task<std::optional<Census>> ask_loops();
  void choose_topics(Readings& readings);

  const Broker& broker;
  broker::LagMeter lag_meter{broker.node()};
  // A loop that is stuck is asked once, so that work does not pile up for it.
  std::vector<io::Future<Census>> asked;
  // A topic keeps its series until it is deleted, or else its rates would have gaps.
  std::unordered_set<TopicId> labelled;
  std::vector<io::Promise<ReadingsPtr>> waiting;
  io::Scope round;
};

Metrics::Metrics(const Broker& broker) : parts_(std::make_unique<Parts>(broker)) {}

Metrics::~Metrics() = default;

io::Task<ReadingsPtr> Metrics::read() {
  const io::Future<ReadingsPtr> readings = parts_->waiting.emplace_back().future();
  if (parts_->round.empty()) parts_->round.spawn(parts_->run_round());
  co_return co_await readings;
}

io::Task<> Metrics::Parts::run_round() {
  Readings readings = read_control_loop(broker);
  if (readings.image) readings.census = co_await ask_loops();
  if (broker.stage() != Broker::Stage::serving) readings.census.reset();
  if (readings.census) {
    choose_topics(readings);
    readings.lags = co_await lag_meter.measure(broker.image(), std::move(readings.census->subscriptions));
  }
  const auto shared = std::make_shared<const Readings>(std::move(readings));
  for (io::Promise<ReadingsPtr>& promise : std::exchange(waiting, {})) promise.set(shared);
}

io::Task<std::optional<Census>> Metrics::Parts::ask_loops() {
  if (!std::ranges::all_of(asked, &io::Future<Census>::ready)) co_return std::nullopt;
  asked.clear();
  for (broker::Shard* shard : broker.node().shards)
    asked.push_back(io::run_on(shard->loop(), [shard] { return take_census(*shard); }));
  const io::Clock& clock = broker.node().runtime.clock;
  const io::Instant deadline = clock.now() + kTimeForLoops;
  Census all;
  for (const io::Future<Census>& answer : asked) {
    std::optional<Census> some =
        co_await io::within(std::max(deadline - clock.now(), io::Duration()), answer);
    if (!some) co_return std::nullopt;
    all.absorb(std::move(*some));
  }
  asked.clear();
  co_return all;
}

void Metrics::Parts::choose_topics(Readings& readings) {
  const metadata::Image& image = *readings.image;
  const Census& census = *readings.census;
  std::erase_if(labelled, [&](const TopicId& id) { return image.find_topic(id) == nullptr; });
  for (const metadata::TopicPtr& topic : image.topics()) {
    const auto traffic = census.counters.topics.find(topic->id);
    const auto bytes = census.topic_bytes.find(topic->id);
    const bool has_traffic = traffic != census.counters.topics.end();
    const bool has_bytes = bytes != census.topic_bytes.end();
    if (!labelled.contains(topic->id)) {
      if (!has_traffic && !has_bytes) continue;
      if (labelled.size() == kMostTopics) {
        ++readings.topics_left_out;
        continue;
      }
      labelled.insert(topic->id);
    }
    readings.topics.push_back(
        {topic->name, has_traffic ? traffic->second : broker::Traffic(), has_bytes ? bytes->second : 0});
  }
}

}  // namespace millrace::http
