#include "controller/imports.h"

#include <algorithm>

#include "controller/items.h"
#include "controller/topics.h"

namespace millrace::controller {
namespace {

using metadata::Image;
using metadata::Import;
using metadata::Topic;
using Action = ImportStep::Action;

constexpr int64_t kMaxChangesPerRequest = 1000;
constexpr size_t kLongestSource = 255;
// These leave this cluster as many again.
constexpr LeaderEpoch kHighestSourceEpoch(INT32_MAX / 2);
constexpr ProducerId kHighestSourceProducer(INT64_MAX / 2);
// The source goes on giving out ids while its other topics wait their turn, so ours start far above.
constexpr int64_t kProducerIdStride = 1'000'000'000;

Result<> check_step(const Image& image, const ImportStep& step) {
  if (image.level() < metadata::kImportLevel) {
    return fail(Errc::invalid_request,
                "Importing needs metadata level {} and the cluster is at {}: upgrade every broker first.",
                metadata::kImportLevel, image.level());
  }
  if (metadata::is_internal_topic(step.topic.name)) {
    return fail(Errc::invalid_topic, "Topic {} is written by brokers alone, and cannot be imported.",
                in_quotes(step.topic.name));
  }
  if (step.source.empty() || step.source.size() > kLongestSource)
    return fail(Errc::invalid_request, "Name the source in 1 to {} bytes.", kLongestSource);
  if (step.leader_epoch > kHighestSourceEpoch || step.producer_id > kHighestSourceProducer) {
    return fail(Errc::invalid_request, "A source's leader epochs may reach {}, and its producer ids {}.",
                kHighestSourceEpoch, kHighestSourceProducer);
  }
  return {};
}

// Of the ids below `ceiling`, this cluster has given out none from the answer on.
ProducerId own_producers_below(const Image& image, ProducerId ceiling) {
  const ProducerId reach = std::min(ceiling, image.next_producer_id());
  for (const metadata::TopicPtr& topic : image.topics()) {
    if (topic->imported && topic->imported->producer_ceiling >= reach)
      return topic->imported->shared_producers_below;
  }
  return reach;
}

void raise_ceiling(const Image& image, ProducerId highest, Import& state) {
  if (state.producer_ceiling.valid() && highest < state.producer_ceiling) return;
  state.producer_ceiling =
      ProducerId((std::max<int64_t>(highest.value, 0) / kProducerIdStride + 2) * kProducerIdStride);
  state.shared_producers_below = own_producers_below(image, state.producer_ceiling);
}

// Batches are stamped with this cluster's epochs, which must be above the source's: clients ignore metadata,
// and some will not commit a position, of an epoch below one that they have seen.
Result<> advance(Draft& draft, const Topic& topic, const ImportStep& step) {
  Import state = topic.imported.value_or(Import{.source = step.source});
  if (step.action == Action::begin) state.compacts = step.compacts;
  raise_ceiling(draft.image(), step.producer_id, state);
  LeaderEpoch passed = step.leader_epoch;
  if (step.action == Action::cut_over) {
    for (const metadata::Partition& partition : topic.partitions)
      passed = std::max(passed, partition.leader_epoch);
    state.own_epoch = passed + 1;
    state.partitions = static_cast<int32_t>(topic.partitions.size());
  }

  std::vector<metadata::Record> records;
  if (state != topic.imported) records.emplace_back(metadata::ImportRecord{topic.id, state});
  for (int32_t index = 0; topic.find_partition(index) != nullptr; ++index) {
    metadata::Partition next = *topic.find_partition(index);
    if (next.leader_epoch > passed) continue;
    next.leader_epoch = passed + 1;
    next.partition_epoch = next.partition_epoch + 1;
    records.emplace_back(metadata::PartitionRecord{{topic.id, index}, std::move(next)});
  }
  if (records.empty()) return {};
  const bool begins = !topic.imported;
  MILLRACE_TRY(draft.add_if_room(records));
  if (begins) {
    draft.report(fmt::format("topic {} is being imported from {}, and takes no other writes", step.topic.name,
                             in_quotes(step.source)));
  }
  if (!state.is_open()) draft.report(fmt::format("topic {} is cut over, and takes writes", step.topic.name));
  return {};
}

// In one entry, so that no writer ever finds the topic open.
Result<> create(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                const ImportStep& step) {
  Draft trial = draft;
  const Outcomes<CreatedTopic> created = create_topics(trial, config, random, {step.topic});
  MILLRACE_TRY(created.front());
  MILLRACE_TRY(advance(trial, *trial.image().find_topic(created.front()->id), step));
  draft = std::move(trial);
  return {};
}

Result<> change(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                const ImportStep& step) {
  MILLRACE_TRY(check_step(draft.image(), step));
  const Topic* topic = draft.image().find_topic(step.topic.name);
  const bool begins = step.action == Action::begin;
  if (topic == nullptr) return begins ? create(draft, config, random, step) : unknown_topic(step.topic.name);
  const Errc refusal = begins ? Errc::topic_exists : Errc::policy_violation;
  if (!topic->imported) {
    return fail(refusal, "Topic '{}' exists here and is not an import: delete it, or leave it out.",
                topic->name);
  }
  if (topic->imported->source != step.source) {
    return fail(refusal, "Topic '{}' is a copy of {}, not of {}: delete it, or leave it out.", topic->name,
                in_quotes(topic->imported->source), in_quotes(step.source));
  }
  return topic->is_importing() ? advance(draft, *topic, step) : Result<>();
}

}  // namespace

Outcomes<ImportStatus> steer_imports(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                                     const std::vector<ImportStep>& steps) {
  const auto changes = [](const ImportStep& step) { return step.action != Action::describe; };
  if (std::ranges::count_if(steps, changes) > kMaxChangesPerRequest) {
    return refuse_all<ImportStatus>(
        steps.size(),
        {Errc::policy_violation, fmt::format("One request may change {} imports.", kMaxChangesPerRequest)});
  }
  return decide_each<ImportStatus>(
      steps, [](const ImportStep& step) { return std::string_view(step.topic.name); },
      [&](const ImportStep& step) -> Result<ImportStatus> {
        if (changes(step)) MILLRACE_TRY(change(draft, config, random, step));
        const Topic* topic = draft.image().find_topic(step.topic.name);
        if (topic == nullptr) return unknown_topic(step.topic.name);
        return ImportStatus{topic->id, static_cast<int32_t>(topic->partitions.size()), topic->imported};
      });
}

}  // namespace millrace::controller
