#include "broker/transactions/admissions.h"

namespace millrace::broker {
namespace {

constexpr int16_t kAdditionVersion = 5;
constexpr int kMaxQuestionsForOneWrite = 3;

}  // namespace

std::strong_ordering TransactionClaim::operator<=>(const TransactionClaim& other) const {
  const auto order = std::tie(producer, adds) <=> std::tie(other.producer, other.adds);
  if (std::is_neq(order) || transactional_id == other.transactional_id) return order;
  return *transactional_id <=> *other.transactional_id;
}

Admissions::Admissions(Shard& shard)
    : shard_(shard),
      courier_(shard, kAdditionVersion, &protocol::AddPartitionsToTxnRequest::transactions,
               &protocol::AddPartitionsToTxnResponse::results_by_transaction) {}

void Admissions::admit(const TransactionClaim& claim, const PartitionId& partition, Then then) {
  const LineKey key{partition, claim.producer.id};
  const bool first = !lines_.contains(key);
  if (first) {
    const Clearance now = look(claim, partition);
    const bool trusted = !claim.adds && !shard_.node().config.transaction_partition_verification_enable &&
                         serves_transactions(*shard_.image());
    if (!now || !*now || trusted) return then(now);
  }
  lines_[key].push_back({claim, std::move(then)});
  if (first) scope_.spawn(serve(key));
}

Admissions::Clearance Admissions::look(const TransactionClaim& claim, const PartitionId& id) const {
  const auto partition = shard_.replicas().find(id);
  if (!partition) return std::unexpected(protocol::ErrorCode::not_leader_or_follower);
  const auto guard = (*partition)->guard_transaction(claim.producer.id, claim.producer.epoch);
  if (!guard) return std::unexpected(protocol::to_error_code(guard.error().code));
  return *guard;
}

io::Task<> Admissions::serve(LineKey key) {
  std::deque<Waiting>& line = lines_[key];
  while (!line.empty()) {
    const TransactionClaim claim = line.front().claim;
    const Clearance clearance = co_await clear(claim, key.first);
    // Those behind share the answer, so that a line never waits out one timeout after another.
    for (; !line.empty() && line.front().claim == claim; line.pop_front()) line.front().then(clearance);
  }
  lines_.erase(key);
}

// An answer is void if a marker came while it was on its way. That is usually the marker of the transaction
// before, which a quick producer has overtaken, so the question is put again.
io::Task<Admissions::Clearance> Admissions::clear(TransactionClaim claim, PartitionId partition) {
  Clearance before = look(claim, partition);
  for (int asked = 0; before && *before; ++asked) {
    if (asked == kMaxQuestionsForOneWrite)
      co_return std::unexpected(protocol::ErrorCode::coordinator_not_available);
    const protocol::ErrorCode answer = co_await ask(claim, partition);
    if (answer != protocol::ErrorCode::none) co_return std::unexpected(answer);
    const Clearance after = look(claim, partition);
    if (after == before) break;
    before = after;
  }
  co_return before;
}

io::Future<protocol::ErrorCode> Admissions::ask(const TransactionClaim& claim, const PartitionId& partition) {
  std::vector<Question>& questions = questions_[claim];
  auto answer = questions.emplace_back(partition).promise.future();
  if (questions.size() == 1) scope_.spawn(send_questions(claim));
  return answer;
}

// All the partitions of a Produce that this loop owns go in one question, and so in one record.
io::Task<> Admissions::send_questions(TransactionClaim claim) {
  co_await coordinators::next_turn();
  std::vector<Question> questions = std::move(questions_.extract(claim).mapped());
  const metadata::ImagePtr image = shard_.image();
  Addition addition{*claim.transactional_id, claim.producer.id.value, claim.producer.epoch, !claim.adds};
  for (const Question& question : questions) {
    const metadata::Topic* topic = image->find_topic(question.partition.topic);
    const std::string_view name = topic != nullptr ? topic->name : std::string_view();
    if (addition.topics.empty() || addition.topics.back().name != name)
      addition.topics.push_back({std::string(name)});
    addition.topics.back().partitions.push_back(question.partition.index);
  }

  const BrokerId coordinator = leader_of(*image, home_of_transaction(*image, *claim.transactional_id));
  std::optional<AdditionResult> result;
  if (coordinator == shard_.node().config.node_id) {
    result = co_await add_partitions_here(shard_, std::move(addition));
  } else if (coordinator.valid()) {
    result = co_await courier_.send(coordinator, std::move(addition));
  }

  std::vector<protocol::ErrorCode> codes;
  for (const auto& topic : std::move(result).value_or(AdditionResult()).topic_results) {
    for (const auto& partition : topic.results_by_partition) codes.push_back(partition.partition_error_code);
  }
  if (codes.size() != questions.size())
    codes.assign(questions.size(), protocol::ErrorCode::coordinator_not_available);
  for (size_t i = 0; i < questions.size(); ++i) questions[i].promise.set(codes[i]);
}

}  // namespace millrace::broker
