// Names a scrape's readings. docs/monitoring.md lists them, and packaging/monitoring depends on them.

#include <algorithm>
#include <set>
#include <sstream>

#include <prometheus/text_serializer.h>

#include "base/log.h"
#include "broker/api/request.h"
#include "http/metrics.h"
#include "http/metrics_readings.h"
#include "io/real/process.h"
#include "io/real/process_figures.h"

namespace millrace::http {
namespace {

using broker::Census;
using broker::Counters;
using broker::Lag;
using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

double seconds(io::Duration duration) { return std::chrono::duration<double>(duration).count(); }
double from_ms(int64_t ms) { return static_cast<double>(ms) / 1e3; }

// Series go to the family that was begun last.
class Page {
 public:
  Page& counter(std::string name, std::string help) {
    return begin(std::move(name), std::move(help), MetricType::Counter);
  }
  Page& gauge(std::string name, std::string help) {
    return begin(std::move(name), std::move(help), MetricType::Gauge);
  }
  Page& histogram(std::string name, std::string help) {
    return begin(std::move(name), std::move(help), MetricType::Histogram);
  }

  template <typename Number>
  void add(Number value, Labels labels = {}) {
    prometheus::ClientMetric& series = families_.back().metric.emplace_back(std::move(labels));
    series.counter.value = series.gauge.value = static_cast<double>(value);
  }

  void add(const Histogram& counts, Labels labels) {
    auto& histogram = families_.back().metric.emplace_back(std::move(labels)).histogram;
    uint64_t so_far = 0;
    for (size_t bucket = 0; bucket < Histogram::kBoundsUs.size(); ++bucket) {
      so_far += static_cast<uint64_t>(counts.buckets[bucket]);
      histogram.bucket.push_back({so_far, static_cast<double>(Histogram::kBoundsUs[bucket]) / 1e6});
    }
    histogram.sample_count = static_cast<uint64_t>(counts.count());
    histogram.sample_sum = counts.sum_ns / 1e9;
  }

  std::string text() const {
    std::ostringstream out;
    prometheus::TextSerializer().Serialize(out, families_);
    return std::move(out).str();
  }

 private:
  Page& begin(std::string name, std::string help, MetricType type) {
    families_.push_back({std::move(name), std::move(help), type, {}});
    return *this;
  }

  std::vector<prometheus::MetricFamily> families_;
};

void write_process(Page& page, const Readings& readings) {
  const io::ProcessFigures figures = io::process_figures();
  page.counter("process_cpu_seconds_total", "User and system time.").add(figures.cpu_seconds);
  page.gauge("process_resident_memory_bytes", "Resident memory, without the page cache.");
  if (figures.resident_bytes) page.add(*figures.resident_bytes);
  page.gauge("process_virtual_memory_bytes", "Address space.");
  if (figures.virtual_bytes) page.add(*figures.virtual_bytes);
  page.gauge("process_open_fds", "Open descriptors.");
  if (figures.open_descriptors) page.add(*figures.open_descriptors);
  page.gauge("process_max_fds", "The limit on descriptors.").add(io::descriptor_limit());
  page.gauge("process_start_time_seconds", "When the broker started, since 1970.")
      .add(from_ms(readings.started_ms));
}

void write_broker(Page& page, const Readings& readings) {
  page.gauge("millrace_info", "Always 1. The cluster id is empty until the broker is serving.")
      .add(1, {{"version", MILLRACE_VERSION},
               {"node_id", fmt::to_string(readings.self.value)},
               {"cluster_id", readings.image ? log::printable(readings.image->cluster_id()) : ""}});
  page.gauge("millrace_ready", "1 while /readyz answers 200.").add(readings.ready);
  page.gauge("millrace_scrape_complete", "0 if the loops' figures are missing from this scrape.")
      .add(readings.census.has_value());
  page.gauge("millrace_logs_opening", "Logs that wait to be recovered or opened.")
      .add(readings.logs_wanted - std::min(readings.logs_opened, readings.logs_wanted));
  page.gauge("millrace_request_memory_bytes", "Held for requests and replies.").add(readings.request_memory);
  page.gauge("millrace_request_memory_limit_bytes", "queued.max.request.bytes, as in force.")
      .add(readings.request_memory_limit);

  const broker::Events& events = readings.events;
  page.counter("millrace_connections_accepted_total", "Connections within the limits.")
      .add(events.connections_accepted);
  page.counter("millrace_connections_refused_total", "Connections closed at a limit on connections.")
      .add(events.connections_refused);
  page.counter("millrace_connections_dropped_total",
               "Connections closed for a bad request, a stall or an error.")
      .add(readings.connections_dropped);
  page.counter("millrace_tls_handshakes_failed_total", "Failed TLS handshakes.")
      .add(events.handshakes_failed);
  page.counter("millrace_logins_refused_total", "SASL logins with a wrong name or password.")
      .add(readings.logins_refused);
  page.counter("millrace_access_denied_total", "Operations that the authorizer denied.")
      .add(readings.denials);
  page.counter("millrace_isr_shrinks_total", "Replicas that left an ISR led here.").add(events.isr_shrinks);
  page.counter("millrace_isr_expands_total", "Replicas that joined an ISR led here.").add(events.isr_expands);
  page.counter("millrace_leader_takeovers_total", "Times that a partition's lead passed to this broker.")
      .add(events.takeovers);
}

void write_folders(Page& page, const Readings& readings) {
  // A figure below zero is not known.
  const auto each = [&](const char* name, const char* help, const auto& figure) {
    page.gauge(name, help);
    for (size_t index = 0; index < readings.folders.size(); ++index) {
      const int64_t value = figure(index);
      if (value >= 0) page.add(value, {{"folder", log::printable(readings.folders[index].path)}});
    }
  };
  const auto& folders = readings.folders;
  each("millrace_disk_size_bytes", "Of the folder's file system.",
       [&](size_t i) { return folders[i].space.total_bytes; });
  each("millrace_disk_free_bytes", "Usable on the folder's file system.",
       [&](size_t i) { return folders[i].space.usable_bytes; });
  each("millrace_disk_reserve_bytes", "Writes are refused once no more than this is free.",
       [&](size_t i) { return folders[i].space.total_bytes >= 0 ? folders[i].reserve : -1; });
  each("millrace_disk_failed", "1 if the folder has failed.", [&](size_t i) { return folders[i].failed; });
  each("millrace_disk_full", "1 while the folder refuses producers' writes.",
       [&](size_t i) { return folders[i].full; });
  page.gauge("millrace_disk_hung_seconds", "For how long a folder has hung, or 0.")
      .add(seconds(readings.disk_hung_for));
  if (!readings.census) return;
  const auto& held = readings.census->folders;
  each("millrace_disk_log_bytes", "Of the logs in the folder.", [&](size_t i) { return held[i].bytes; });
  each("millrace_disk_replicas", "Open logs in the folder.", [&](size_t i) { return held[i].replicas; });
}

struct PartitionCounts {
  void count(const metadata::Image& image, const metadata::Partition& partition, BrokerId self) {
    offline += image.is_live(partition.leader) ? 0 : 1;
    held += std::ranges::count(partition.replicas, self);
    if (partition.leader != self) return;
    ++led;
    // A replica that is being added is not missed.
    const auto is_missed = [&](BrokerId id) {
      return std::ranges::count(partition.isr, id) == 0 && std::ranges::count(partition.adding, id) == 0;
    };
    under_replicated += std::ranges::any_of(partition.replicas, is_missed) ? 1 : 0;
    under_min_isr += std::ssize(partition.isr) < partition.min_isr ? 1 : 0;
    reassigning += partition.reassigning() ? 1 : 0;
    not_preferred += partition.replicas.front() != self ? 1 : 0;
  }

  int64_t offline = 0, held = 0, led = 0, under_replicated = 0, under_min_isr = 0, reassigning = 0,
          not_preferred = 0;
};

void write_cluster(Page& page, const Readings& readings) {
  const metadata::Image& image = *readings.image;
  PartitionCounts counts;
  size_t topics = 0;
  for (const metadata::TopicPtr& topic : image.topics()) {
    ++topics;
    for (const metadata::Partition& partition : topic->partitions)
      counts.count(image, partition, readings.self);
  }
  const auto fenced =
      std::ranges::count_if(image.brokers(), [](const auto& entry) { return entry.second.fenced; });
  page.gauge("millrace_controller", "1 if this broker is the controller.").add(readings.is_controller);
  page.gauge("millrace_controller_silence_seconds", "Since the controller last answered this broker.")
      .add(seconds(readings.controller_silence));
  page.gauge("millrace_cluster_brokers", "Registered brokers.");
  page.add(std::ssize(image.brokers()) - fenced, {{"state", "live"}});
  page.add(fenced, {{"state", "fenced"}});
  page.gauge("millrace_cluster_topics", "Topics, internal ones too.").add(topics);
  page.gauge("millrace_cluster_partitions", "Partitions of all topics.").add(image.partition_count());
  page.gauge("millrace_cluster_offline_partitions", "Partitions without a leader that can serve them.")
      .add(counts.offline + (readings.census ? readings.census->offline_leaders : 0));
  page.gauge("millrace_replicas", "Replicas assigned to this broker.").add(counts.held);
  page.gauge("millrace_leaders", "Partitions led here.").add(counts.led);
  page.gauge("millrace_leaders_not_preferred", "Led here, with another preferred leader.")
      .add(counts.not_preferred);
  page.gauge("millrace_under_replicated_partitions", "Led here, with a replica out of the ISR.")
      .add(counts.under_replicated);
  page.gauge("millrace_under_min_isr_partitions", "Led here, and refusing acks=-1.")
      .add(counts.under_min_isr);
  page.gauge("millrace_reassigning_partitions", "Led here, and being reassigned.").add(counts.reassigning);
}

void write_logs(Page& page, const Census& census) {
  page.gauge("millrace_segments", "Of all open logs.").add(census.segments);
  page.gauge("millrace_offline_replicas", "Logs that have stopped or would not open.")
      .add(census.offline_replicas);
  page.gauge("millrace_damaged_replicas", "Logs with damage that has yet to be mended.")
      .add(census.damaged_replicas);
  page.gauge("millrace_lost_offsets", "Offsets in the logs that were given up as lost.")
      .add(census.lost_offsets);
  page.gauge("millrace_follower_lag_max_records", "How far the slowest follower is behind this leader.")
      .add(census.most_follower_lag);
  page.gauge("millrace_undecided_max_records",
             "The most that open transactions hold back in a partition led here.")
      .add(census.most_undecided);
  page.gauge("millrace_disk_moves", "Replicas that are moving between this broker's folders.")
      .add(census.disk_moves);
  page.counter("millrace_copy_throttle_bytes_total", "Counted against a throttle on copying replicas.");
  for (const auto& [throttle, bytes] : census.metered_bytes) page.add(bytes, {{"throttle", throttle}});
  page.gauge("millrace_upkeep_alarms", "Replicas on which a background job is failing.");
  using enum replication::UpkeepJob;
  for (const auto& [job, label] :
       {std::pair{scrub, "scrub"}, {mend, "mend"}, {compaction, "compaction"}, {trim, "trim"}}) {
    const auto found = census.alarms.find(job);
    page.add(found != census.alarms.end() ? found->second : 0, {{"task", label}});
  }
}

void write_requests(Page& page, const Counters& counters) {
  const std::vector<broker::Api>& apis = broker::served_apis();
  const auto each = [&](const auto& figure) {
    for (size_t index = 0; index < counters.apis.size(); ++index) {
      const std::string_view api = index < apis.size() ? name(apis[index].key) : "FollowerFetch";
      if (counters.apis[index].latency.count() > 0 || api == "Produce" || api == "Fetch")
        page.add(figure(counters.apis[index]), {{"api", std::string(api)}});
    }
  };
  page.counter("millrace_requests_total", "Requests that were served.");
  each([](const broker::ApiCounts& counts) { return counts.latency.count(); });
  page.histogram("millrace_request_duration_seconds",
                 "From the start of a request until its reply is next to be sent.");
  each([](const broker::ApiCounts& counts) { return counts.latency; });
  page.counter("millrace_request_bytes_total", "Of requests, whole.");
  each([](const broker::ApiCounts& counts) { return counts.request_bytes; });
  page.counter("millrace_response_bytes_total", "Of replies, whole.");
  each([](const broker::ApiCounts& counts) { return counts.response_bytes; });
  page.counter("millrace_request_errors_total", "Replies with an error, by the first one in them.");
  for (const auto& [kind, count] : counters.errors) {
    // A code that a peer has passed on may have no name here.
    const std::string_view error = name(kind.second);
    page.add(count, {{"api", std::string(name(kind.first))},
                     {"error", error != "unknown" ? std::string(error)
                                                  : fmt::to_string(std::to_underlying(kind.second))}});
  }
  page.counter("millrace_throttled_requests_total", "Replies that made a client wait for a quota.")
      .add(counters.throttled_requests);
  page.counter("millrace_throttled_seconds_total", "The waits of those replies.")
      .add(from_ms(counters.throttled_ms));
  page.gauge("millrace_connections", "Open on the loops, those of followers too.").add(counters.connections);
}

void write_traffic(Page& page, const Readings& readings) {
  const Counters& counters = readings.census->counters;
  const broker::Traffic total = counters.total();
  const auto both = [&](std::string_view name, const char* help, Flow broker::Traffic::* way,
                        int64_t Flow::* figure) {
    page.counter(fmt::format("millrace_{}_total", name), help).add(total.*way.*figure);
    page.counter(fmt::format("millrace_topic_{}_total", name), help);
    for (const Readings::Topic& topic : readings.topics)
      page.add(topic.traffic.*way.*figure, {{"topic", topic.name}});
  };
  both("produced_bytes", "Of the batches that producers had accepted.", &broker::Traffic::in, &Flow::bytes);
  both("produced_records", "In the batches that producers had accepted.", &broker::Traffic::in,
       &Flow::records);
  both("fetched_bytes", "Of the batches sent to consumers.", &broker::Traffic::out, &Flow::bytes);
  both("fetched_records", "Offsets covered by the batches sent to consumers.", &broker::Traffic::out,
       &Flow::records);
  page.counter("millrace_replicated_bytes_total", "Of the batches sent to followers.")
      .add(counters.bytes_to_followers);
  page.gauge("millrace_topic_log_bytes", "Of the topic's replicas on this broker.");
  for (const Readings::Topic& topic : readings.topics) page.add(topic.bytes, {{"topic", topic.name}});
}

// Those that an alert should see come first. Prometheus refuses a series that is given twice.
std::vector<const Lag*> worst_of(const std::vector<Lag>& lags) {
  std::vector<const Lag*> sorted;
  sorted.reserve(lags.size());
  for (const Lag& lag : lags) sorted.push_back(&lag);
  std::ranges::sort(sorted, [](const Lag* one, const Lag* other) {
    return std::tie(other->has_members, other->age_ms, other->records, one->group, one->topic) <
           std::tie(one->has_members, one->age_ms, one->records, other->group, other->topic);
  });
  std::set<std::pair<std::string_view, std::string_view>> seen;
  std::erase_if(sorted, [&](const Lag* lag) {
    return seen.size() == kMostSubscriptions || !seen.emplace(lag->group, lag->topic).second;
  });
  return sorted;
}

void write_groups(Page& page, const Readings& readings) {
  const Census& census = *readings.census;
  std::map<std::string, int64_t> states = census.groups;
  for (const char* state :
       {"Empty", "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling", "Stable"})
    states.try_emplace(state);
  page.gauge("millrace_groups", "Groups coordinated here.");
  for (const auto& [state, count] : states) page.add(count, {{"state", state}});
  page.gauge("millrace_group_coordinators_loading", "Partitions of __consumer_offsets that are being loaded.")
      .add(census.loading_coordinators);

  const std::vector<const Lag*> lags = worst_of(readings.lags);
  const auto labels = [](const Lag* lag) { return Labels{{"group", lag->group}, {"topic", lag->topic}}; };
  page.gauge("millrace_group_lag_records", "From the committed offsets to the high watermarks.");
  for (const Lag* lag : lags) {
    if (lag->unanswered < lag->partitions) page.add(lag->records, labels(lag));
  }
  page.gauge("millrace_group_lag_seconds", "The age of the oldest record at a committed offset.");
  for (const Lag* lag : lags) {
    if (lag->untimed < lag->partitions) page.add(from_ms(lag->age_ms), labels(lag));
  }
  page.gauge("millrace_group_lag_unknown_partitions", "Partitions that one or both figures of lag lack.");
  for (const Lag* lag : lags) page.add(lag->untimed, labels(lag));
  std::map<std::string, bool> groups;
  for (const Lag* lag : lags) groups.emplace(lag->group, lag->has_members);
  page.gauge("millrace_group_has_members", "1 if the group has a member.");
  for (const auto& [group, has_members] : groups) page.add(has_members, {{"group", group}});

  page.gauge("millrace_metrics_left_out", "What this scrape has no series for, because of a limit.");
  page.add(readings.topics_left_out, {{"kind", "topics"}});
  page.add(readings.lags.size() - lags.size(), {{"kind", "group_topics"}});
  page.add(census.positions_left_out, {{"kind", "committed_offsets"}});
}

}  // namespace

std::string exposition(const Readings& readings) {
  Page page;
  write_process(page, readings);
  write_broker(page, readings);
  write_folders(page, readings);
  if (readings.image) write_cluster(page, readings);
  if (readings.census) {
    write_logs(page, *readings.census);
    write_requests(page, readings.census->counters);
    write_traffic(page, readings);
    write_groups(page, readings);
  }
  return page.text();
}

}  // namespace millrace::http
