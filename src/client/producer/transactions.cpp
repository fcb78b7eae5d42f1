#include "client/producer/transactions.h"

#include "client/requests.h"
#include "protocol/add_offsets_to_txn.h"
#include "protocol/add_partitions_to_txn.h"
#include "protocol/end_txn.h"
#include "protocol/init_producer_id.h"
#include "protocol/txn_offset_commit.h"

namespace millrace::client::producer {
namespace {

// A request's version tells the broker which protocol is meant.
constexpr int16_t kKip890Level = 2;
constexpr int16_t kKip890Produce = 12;
constexpr int16_t kKip890EndTxn = 5;
constexpr int16_t kKip890OffsetCommit = 5;
constexpr Versions kClientsAddPartitions{.max = 3};
constexpr int16_t kFirstInitWithEpoch = 3;
constexpr int16_t kFirstOffsetCommitWithMember = 3;

Versions either_side_of(int16_t first_newer, bool newer, int16_t oldest = 0) {
  return newer ? Versions{first_newer, first_newer} : Versions{oldest, static_cast<int16_t>(first_newer - 1)};
}

ErrorCode code_of(const ClientError& error) { return static_cast<ErrorCode>(error.broker_code()); }

bool is_about_identity(const ClientError& error) {
  const ErrorCode code = code_of(error);
  return code == ErrorCode::producer_fenced || code == ErrorCode::invalid_producer_epoch ||
         code == ErrorCode::invalid_producer_id_mapping;
}

ClientError no_transaction() { return {Kind::invalid, "no transaction is open; call begin_transaction()"}; }

// A coordinator may not yet have heard of a new topic.
ErrorCode first_error(const protocol::AddPartitionsToTxnResponse& response) {
  ErrorCode first = ErrorCode::none;
  for (const auto& topic : response.results_by_topic_v3_and_below) {
    for (const auto& [index, code] : topic.results_by_partition) {
      const bool says_more = first == ErrorCode::none || first == ErrorCode::operation_not_attempted;
      if (code != ErrorCode::none && says_more) first = code;
    }
  }
  return first == ErrorCode::unknown_topic_or_partition ? ErrorCode::leader_not_available : first;
}

std::pair<TopicPartition, ErrorCode> first_error(const protocol::TxnOffsetCommitResponse& response) {
  for (const auto& topic : response.topics) {
    for (const auto& [index, code] : topic.partitions) {
      if (code != ErrorCode::none) return {{topic.name, index}, code};
    }
  }
  return {{}, ErrorCode::none};
}

Outcome<> check(const Offsets& offsets, const GroupMembership& consumer) {
  size_t longest = std::max({consumer.group.size(), consumer.member_id.size(),
                             consumer.instance_id ? consumer.instance_id->size() : 0});
  for (const auto& [partition, offset] : offsets) {
    if (offset < 0) return failure(Kind::invalid, "{}: an offset cannot be negative", subject(partition));
    longest = std::max(longest, partition.topic.size());
  }
  if (consumer.group.empty()) return failure(Kind::invalid, "send_offsets() needs the name of a group");
  if (longest <= protocol::kMaxStringSize) return {};
  return failure(Kind::invalid, "a name is longer than {} bytes", protocol::kMaxStringSize);
}

}  // namespace

Transactions::Transactions(const Config& config, Cluster& cluster, Accumulator& accumulator, Results& results,
                           io::Signal stir)
    : config_(config),
      cluster_(cluster),
      accumulator_(accumulator),
      results_(results),
      stir_(std::move(stir)),
      coordinator_{Coordinator::Of::transaction, *config.transactional_id} {
  accumulator_.shut(no_transaction());
}

template <typename Request>
io::Task<Outcome<typename Request::Response>> Transactions::ask_coordinator(Request request,
                                                                            Versions versions) {
  request.transactional_id = coordinator_.key;
  if (identity_) {
    request.producer_id = identity_->id.value;
    request.producer_epoch = identity_->epoch;
  }
  Attempts attempts(cluster_.context());
  auto response = co_await ask(
      cluster_, coordinator_, std::move(request), attempts,
      [](const auto& answer) { return answer.error_code; }, versions);
  if (!response || response->error_code == ErrorCode::none) co_return response;
  co_return failure(refusal(response->error_code, subject(coordinator_)));
}

io::Task<Outcome<>> Transactions::in_turn(io::Task<Outcome<>> call) {
  const uint64_t turn = calls_made_++;
  while (calls_ended_ != turn) co_await call_ended_.wait();
  Outcome<> outcome = co_await call;
  ++calls_ended_;
  call_ended_.notify();
  co_return outcome;
}

Outcome<> Transactions::require_open(std::string_view call) const {
  if (phase_ == Phase::open) return {};
  if (phase_ == Phase::idle) return failure(no_transaction());
  if (phase_ != Phase::committing) return failure(*accumulator_.halted());
  return failure(Kind::invalid, "{} cannot follow a commit that had no answer; commit again", call);
}

io::Task<Outcome<>> Transactions::begin_now() {
  if (phase_ == Phase::open) co_return failure(Kind::invalid, "a transaction is open already");
  if (phase_ != Phase::idle) co_return require_open("begin_transaction()");
  if (!identity_) {
    if (const Outcome<> initialized = co_await initialize(); !initialized) co_return initialized;
  }
  phase_ = Phase::open;
  accumulator_.open();
  co_return Outcome<>();
}

// Fences all that was sent under an earlier identity, by this producer or another.
io::Task<Outcome<>> Transactions::initialize() {
  const int64_t timeout = cluster_.context().settings.number("transaction.timeout.ms");
  const protocol::InitProducerIdRequest request{.transaction_timeout_ms = static_cast<int32_t>(timeout)};
  const auto response =
      co_await ask_coordinator(request, {.min = identity_ ? kFirstInitWithEpoch : int16_t{0}});
  if (!response) co_return failure(response.error());
  // If the connection has just been lost, the older protocol will do: every broker serves it.
  const auto channel = co_await cluster_.channel(coordinator_);
  joins_by_writing_ = channel && (*channel)->feature_level("transaction.version") >= kKip890Level;
  identity_ = Identity{ProducerId(response->producer_id), response->producer_epoch};
  co_return Outcome<>();
}

Versions Transactions::produce_versions() const { return either_side_of(kKip890Produce, joins_by_writing_); }

bool Transactions::admits(const TopicPartition& partition) {
  has_written_ = true;
  if (joins_by_writing_ || joined_.contains(partition)) return true;
  joining_.insert(partition);
  if (adding_.empty()) adding_.spawn(add_partitions());
  return false;
}

io::Task<> Transactions::add_partitions() {
  // Partitions that are ready in the same round share a request.
  co_await io::sleep(io::Duration(0));
  while (!joining_.empty()) {
    const std::set<TopicPartition> partitions = joining_;
    protocol::AddPartitionsToTxnRequest request{.v3_and_below_transactional_id = coordinator_.key,
                                                .v3_and_below_producer_id = identity_->id.value,
                                                .v3_and_below_producer_epoch = identity_->epoch};
    auto& topics = request.v3_and_below_topics;
    for (const auto& [topic, index] : partitions) {
      if (topics.empty() || topics.back().name != topic) topics.push_back({.name = topic});
      topics.back().partitions.push_back(index);
    }
    Attempts attempts(cluster_.context(), config_.delivery_timeout);
    const auto response = co_await ask(
        cluster_, coordinator_, std::move(request), attempts,
        [](const auto& answer) { return first_error(answer); }, kClientsAddPartitions);
    if (!response) co_return note_failure(response.error());
    if (const ErrorCode code = first_error(*response); code != ErrorCode::none) {
      co_return note_failure(refusal(code, subject(coordinator_)));
    }
    for (const TopicPartition& partition : partitions) joined_.insert(joining_.extract(partition));
    stir_.notify();
  }
}

io::Task<Outcome<>> Transactions::send_offsets_now(Offsets offsets, GroupMembership consumer) {
  if (phase_ == Phase::doomed) co_return co_await explain_doom();
  if (Outcome<> open = require_open("send_offsets()"); !open || offsets.empty()) co_return open;
  Outcome<> written = check(offsets, consumer);
  if (!written) {
    note_failure(written.error());
    co_return written;
  }
  written = co_await write_offsets(offsets, consumer);
  if (written) co_return written;
  note_failure(written.error());
  co_return co_await explain_doom();
}

io::Task<Outcome<>> Transactions::write_offsets(const Offsets& offsets, const GroupMembership& consumer) {
  has_written_ = true;
  if (!joins_by_writing_) {
    const auto added = co_await ask_coordinator(protocol::AddOffsetsToTxnRequest{.group_id = consumer.group});
    if (!added) co_return failure(added.error());
  }
  protocol::TxnOffsetCommitRequest request{.transactional_id = coordinator_.key,
                                           .group_id = consumer.group,
                                           .producer_id = identity_->id.value,
                                           .producer_epoch = identity_->epoch,
                                           .generation_id_or_member_epoch = consumer.generation,
                                           .member_id = consumer.member_id,
                                           .group_instance_id = consumer.instance_id};
  for (const auto& [partition, offset] : offsets) {
    if (request.topics.empty() || request.topics.back().name != partition.topic) {
      request.topics.push_back({.name = partition.topic});
    }
    request.topics.back().partitions.push_back(
        {.partition_index = partition.partition, .committed_offset = offset, .committed_metadata = ""});
  }
  Attempts attempts(cluster_.context());
  const auto response = co_await ask(
      cluster_, Coordinator{Coordinator::Of::group, consumer.group}, std::move(request), attempts,
      [](const auto& answer) { return first_error(answer).second; },
      either_side_of(kKip890OffsetCommit, joins_by_writing_, kFirstOffsetCommitWithMember));
  if (!response) co_return failure(response.error());
  const auto [partition, code] = first_error(*response);
  if (code == ErrorCode::none) co_return Outcome<>();
  co_return failure(refusal(
      code, fmt::format("the offset of {} in {}", group_subject(consumer.group), subject(partition))));
}

io::Task<Outcome<>> Transactions::commit_now() {
  if (phase_ == Phase::open) {
    accumulator_.shut({Kind::invalid, "the transaction is being committed"});
    co_await results_.settle();
    if (phase_ == Phase::open) phase_ = Phase::committing;
  }
  if (phase_ == Phase::doomed) co_return co_await explain_doom();
  if (phase_ != Phase::committing) co_return require_open("commit_transaction()");
  const Outcome<> ended = co_await end(true);
  if (ended) {
    finish();
    co_return ended;
  }
  const ErrorCode code = code_of(ended.error());
  const bool is_undecided = ended.error().kind() == Kind::unreachable ||
                            ended.error().kind() == Kind::timed_out ||
                            code == ErrorCode::unknown_server_error;
  if (is_undecided) co_return ended;
  phase_ = Phase::open;
  note_failure(ended.error());
  co_return co_await explain_doom();
}

// A stale epoch means either a successor or a transaction that timed out, and only an abort tells which.
io::Task<Outcome<>> Transactions::explain_doom() {
  if (is_about_identity(*accumulator_.halted())) (void)co_await roll_back();
  co_return failure(*accumulator_.halted());
}

io::Task<Outcome<>> Transactions::abort_now() {
  if (phase_ == Phase::open) doom({Kind::must_abort, "the transaction is being aborted"});
  if (phase_ != Phase::doomed) co_return require_open("abort_transaction()");
  const Outcome<> undone = co_await roll_back();
  if (undone) finish();
  co_return undone;
}

// It can be repeated, and goes on from where it failed.
io::Task<Outcome<>> Transactions::roll_back() {
  co_await results_.settle();
  has_failed_ |= !adding_.empty();
  adding_.cancel();
  const bool needs_epoch = has_written_ && has_failed_ && !joins_by_writing_;
  Outcome<> step = co_await end(false);
  // Under the older protocol that is the answer if no partition had joined after all.
  if (!step && needs_epoch && code_of(step.error()) == ErrorCode::invalid_txn_state) step = {};
  // Only after the abort has shown the epoch to be good: Kafka lets a stale one fence its successor here.
  if (step && needs_epoch) step = co_await initialize();
  if (step) has_written_ = has_failed_ = false;
  if (!step && is_about_identity(step.error())) co_return failure(fence(step.error()));
  co_return step;
}

io::Task<Outcome<>> Transactions::end(bool commits) {
  if (!has_written_) co_return Outcome<>();
  const auto response = co_await ask_coordinator(protocol::EndTxnRequest{.committed = commits},
                                                 either_side_of(kKip890EndTxn, joins_by_writing_));
  if (!response) co_return failure(response.error());
  if (response->producer_id >= 0) {
    identity_ = Identity{ProducerId(response->producer_id), response->producer_epoch};
  }
  co_return Outcome<>();
}

io::Task<Outcome<>> Transactions::close_now() {
  co_await results_.settle();
  Outcome<> unheard = results_.take_unheard();
  // If this fails, the coordinator aborts after transaction.timeout.ms.
  if (phase_ == Phase::open || phase_ == Phase::doomed) (void)co_await abort_now();
  phase_ = Phase::idle;
  co_return unheard;
}

void Transactions::renew() { note_failure({Kind::must_abort, "a partition's sequence numbers have a gap"}); }

void Transactions::note_failure(const ClientError& error) {
  has_failed_ = true;
  if (phase_ != Phase::open) return;
  doom({Kind::must_abort, fmt::format("the transaction must be aborted: {}", error.what()),
        error.broker_code()});
}

void Transactions::doom(ClientError error) {
  phase_ = Phase::doomed;
  accumulator_.halt(std::move(error));
  results_.progress().notify();
}

ClientError Transactions::fence(const ClientError& cause) {
  phase_ = Phase::fenced;
  accumulator_.halt({Kind::fenced,
                     fmt::format("{}: another producer has taken the id, or it timed out", cause.what()),
                     cause.broker_code()});
  return *accumulator_.halted();
}

void Transactions::finish() {
  phase_ = Phase::idle;
  has_written_ = has_failed_ = false;
  joining_.clear();
  joined_.clear();
  // The transaction's own result has spoken for its records.
  results_.forget_unheard();
  accumulator_.shut(no_transaction());
}

}  // namespace millrace::client::producer
