// SteerImport and ImportBatches: copying topics from another cluster.

#include "broker/api/partition_lookup.h"
#include "broker/api/topics_outcome.h"
#include "broker/api/traffic.h"
#include "broker/batch_checker.h"
#include "controller/controller.h"
#include "protocol/import_batches.h"
#include "protocol/steer_import.h"
#include "records/compression.h"
#include "records/imported.h"

namespace millrace::broker {
namespace {

using controller::ImportStep;
using protocol::ErrorCode;
using protocol::ImportBatchesRequest;
using protocol::ImportBatchesResponse;
using protocol::SteerImportRequest;
using protocol::SteerImportResponse;
// Whoever imports chooses producer ids, markers and timestamps, and moves the whole cluster's producer ids.
using MayAlter = OnCluster<security::Operation::alter>;
using MayWrite = OnTopic<security::Operation::write>;

enum class ImportState : int8_t { none, importing, cut_over };

ImportStep step_of(ImportStep::Action action, SteerImportRequest::Topic asked) {
  ImportStep step{.action = action,
                  .topic = {std::move(asked.name), asked.partitions, asked.replication_factor},
                  .source = std::move(asked.source),
                  .leader_epoch = LeaderEpoch(asked.leader_epoch),
                  .producer_id = ProducerId(asked.producer_id),
                  .compacts = asked.compacts};
  for (auto& [name, value] : asked.configs)
    step.topic.settings.push_back({std::move(name), std::move(value)});
  return step;
}

void describe(const controller::ImportStatus& status, SteerImportResponse::Topic& reply) {
  reply.topic_id = status.id;
  reply.partitions = status.partitions;
  if (!status.state) return;
  reply.state = std::to_underlying(status.state->is_open() ? ImportState::importing : ImportState::cut_over);
  reply.source = status.state->source;
  reply.compacts = status.state->compacts;
}

io::Task<SteerImportResponse> handle_steer(Request& request, SteerImportRequest message, MayAlter may_alter,
                                           MayWrite may_write) {
  SteerImportResponse response;
  const auto action = static_cast<ImportStep::Action>(message.action);
  if (!may_alter()) {
    note_denial(response, ErrorCode::cluster_authorization_failed);
    co_return response;
  }
  if (action < ImportStep::Action::describe || action > ImportStep::Action::cut_over) {
    note_outcome(response, Result<>(fail(Errc::invalid_request, "Action {} is unknown.", message.action)));
    co_return response;
  }
  const bool describes = action == ImportStep::Action::describe;
  if (describes && message.topics.empty()) {
    for (const metadata::TopicPtr& topic : request.shard.image()->topics()) {
      if (topic->imported) message.topics.push_back({.name = topic->name});
    }
  }
  std::vector<ImportStep> steps;
  std::vector<size_t> places;
  for (SteerImportRequest::Topic& asked : message.topics) {
    SteerImportResponse::Topic& reply = response.topics.emplace_back(asked.name);
    if (describes || may_write(asked.name)) {
      places.push_back(response.topics.size() - 1);
      steps.push_back(step_of(action, std::move(asked)));
    } else {
      note_denial(reply);
    }
  }
  const auto outcomes = co_await request.controller().steer_imports(std::move(steps));
  for (size_t i = 0; i < outcomes.size(); ++i) {
    note_outcome(response.topics[places[i]], outcomes[i]);
    if (outcomes[i]) {
      describe(*outcomes[i], response.topics[places[i]]);
    } else if (const Errc code = outcomes[i].error().code;
               code == Errc::not_controller || code == Errc::timed_out) {
      note_outcome(response, outcomes[i]);
    }
  }
  co_return response;
}

struct ImportInto {
  using Answer = Result<replication::Imported>;

  PartitionId partition;
  replication::ImportOrder order;

  io::Future<Answer> start(replication::Replicas& replicas) {
    const auto found = replicas.find(partition);
    if (!found) return io::ready<Answer>(fail(found.error()));
    io::Promise<Answer> promise;
    io::Future<Answer> answer = promise.future();
    replicas.scope().spawn((*found)->import_batches(std::move(order)), std::move(promise));
    return answer;
  }
};

struct Sent {
  size_t place;  // In the request.
  size_t bytes;
  int64_t records;
};

// The whole batches of one partition's part of the request, which are yet to be validated.
Result<SharedBytes> admit(Request& request, const ImportBatchesRequest::Partition& asked,
                          const MayWrite& may_write) {
  MILLRACE_TRY(
      NamedTopic(*request.shard.image(), may_write, {}, asked.topic_id, true).partition(asked.partition));
  const SharedBytes bytes = request.frame.slice(std::get<ByteView>(asked.batches));
  for (const int64_t offset : {asked.expected_end, asked.start_offset, asked.end_offset}) {
    if (offset < -1 || offset > records::kHighestImportedOffset.value)
      return fail(Errc::invalid_request, "a log cannot have offset {}", offset);
  }
  if (asked.expected_end < 0 && (asked.start_offset >= 0 || asked.end_offset >= 0 || !bytes.empty()))
    return fail(Errc::invalid_request, "a change to the log needs an expected_end");
  MILLRACE_TRY_VALUE(whole, records::whole_batches(bytes));
  if (asked.end_offset >= 0 && whole.size() < bytes.size())
    return fail(Errc::corrupt_batch, "the last batch is cut short, so end_offset would pass over it");
  return std::move(whole);
}

io::Task<Result<>> validate(Request& request, SharedBytes batches, size_t& work) {
  const records::ValidationRules rules{.max_batch_size = SIZE_MAX,
                                       .max_decompressed_batch_size = records::kMaxDecompressedSize,
                                       .imported = true};
  BatchChecker& checker = request.shard.batch_checker();
  for (const records::BatchView view : records::Batches(batches.view())) {
    // A turn for others, since a hop to the pool for each small batch would cost far more.
    if (work >= BatchChecker::kWorkOnLoop) {
      co_await io::sleep(io::Duration(0));
      work = 0;
    }
    const SharedBytes batch = batches.slice(view.bytes());
    std::optional<Result<SharedBytes>> checked = checker.check_here(batch, rules, work);
    work += records::kBatchHeaderSize;
    BatchChecker::Bill bill;
    if (!checked) checked = co_await checker.check_on_pool(&request.client, batch, rules, bill);
    if (!*checked) co_return fail(checked->error());
  }
  co_return Result<>();
}

io::Task<Result<replication::ImportOrder>> prepare(Request& request,
                                                   const ImportBatchesRequest::Partition& asked,
                                                   const MayWrite& may_write, size_t& work) {
  const Result<SharedBytes> batches = admit(request, asked, may_write);
  if (!batches) co_return fail(batches.error());
  if (const Result<> valid = co_await validate(request, *batches, work); !valid)
    co_return fail(valid.error());
  const Offset from(std::max(asked.expected_end, asked.start_offset));
  Result<records::ImportedRun> run = records::close_gaps(*batches, from, Offset(asked.end_offset));
  if (!run) co_return fail(run.error());
  co_return replication::ImportOrder{Offset(asked.expected_end), Offset(asked.start_offset), std::move(*run)};
}

void answer(const ImportInto::Answer& outcome, ImportBatchesResponse::Partition& reply) {
  if (!outcome) {
    reply.error_code = partition_error(outcome.error().code);
    reply.error_message = outcome.error().message;
    return;
  }
  reply.start_offset = outcome->start.value;
  reply.end_offset = outcome->end.value;
  reply.stable_offset = outcome->stable.value;
  if (outcome->matched) return;
  reply.error_code = ErrorCode::out_of_order_sequence_number;
  reply.error_message = fmt::format("the log ends at offset {}; go on from there", outcome->end);
}

io::Task<ImportBatchesResponse> handle_import(Request& request, ImportBatchesRequest message,
                                              MayAlter may_alter, MayWrite may_write) {
  ImportBatchesResponse response;
  if (message.partitions.size() > kMaxPartitionsPerRequest) {
    request.close_because = fmt::format("it listed over {} partitions", kMaxPartitionsPerRequest);
    co_return response;
  }
  response.partitions.resize(message.partitions.size());
  if (!may_alter()) {
    for (auto& reply : response.partitions) note_denial(reply, ErrorCode::cluster_authorization_failed);
    co_return response;
  }
  // As with Produce, one connection's batches reach their partitions in order.
  io::Promise<io::Done> turn;
  if (const auto earlier = std::exchange(request.client.produce_turn, turn.future())) co_await *earlier;
  std::vector<ImportInto> imports;
  std::vector<Sent> sent;
  size_t work = 0;
  for (size_t i = 0; i < message.partitions.size(); ++i) {
    const ImportBatchesRequest::Partition& asked = message.partitions[i];
    Result<replication::ImportOrder> order = co_await prepare(request, asked, may_write, work);
    if (!order) {
      answer(fail(order.error()), response.partitions[i]);
      continue;
    }
    order->timeout = io::Millis(message.timeout_ms);
    sent.push_back({i, order->run.batches.size(), order->run.records});
    imports.push_back({{asked.topic_id, asked.partition}, std::move(*order)});
  }
  replication::Scatter scatter(request.node().replicas, std::move(imports));
  turn.set({});
  const std::vector<ImportInto::Answer> outcomes = co_await scatter.gather();
  for (size_t i = 0; i < outcomes.size(); ++i) {
    const auto [place, bytes, records] = sent[i];
    answer(outcomes[i], response.partitions[place]);
    if (outcomes[i] && outcomes[i]->matched && bytes > 0)
      count_produced(request, message.partitions[place].topic_id, bytes, records);
  }
  co_return response;
}

}  // namespace

std::vector<Api> import_apis() {
  Api batches = serve<ImportBatchesRequest, handle_import>();
  batches.overlaps = true;
  return {batches, serve<SteerImportRequest, handle_steer>()};
}

}  // namespace millrace::broker
