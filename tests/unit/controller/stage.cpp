#include "unit/controller/stage.h"

#include "metadata/image_builder.h"

namespace millrace::controller {

using metadata::to_broker_ids;

Stage::Stage() {
  EXPECT_TRUE(identify_cluster(draft, config, random));
  commit();
}

const metadata::Partition& Stage::partition(std::string_view topic, int32_t index) const {
  return *image().find_topic(topic)->find_partition(index);
}

std::string Stage::state(std::string_view topic, int32_t index) const {
  const metadata::Partition& now = partition(topic, index);
  std::string text = now.leader.valid() ? fmt::format("leader {}", now.leader) : "no leader";
  const auto list = [&](std::string_view name, const std::vector<BrokerId>& brokers) {
    if (!brokers.empty()) text += fmt::format(" {} {}", name, fmt::join(metadata::to_numbers(brokers), ","));
  };
  list("isr", now.isr);
  list("elr", now.elr);
  list("last known", now.last_known_elr);
  list("adding", now.adding);
  list("removing", now.removing);
  return text;
}

Registration Stage::registration(int32_t broker, Start how) {
  const metadata::Broker* earlier = image().find_broker(BrokerId(broker));
  Registration next{.id = BrokerId(broker), .incarnation = random.uuid(), .data_folder = random.uuid()};
  if (earlier == nullptr || how == Start::with_new_folder) return next;
  next.data_folder = earlier->data_folder;
  next.cluster_id = image().cluster_id();
  if (how == Start::clean) next.clean_epoch = earlier->epoch;
  return next;
}

void Stage::start(int32_t broker, Start how, std::optional<std::string> rack) {
  Registration self = registration(broker, how);
  self.rack = std::move(rack);
  while (!register_broker(draft, config, self, next_entry).value()) ASSERT_TRUE(commit());
  unfence(broker);
}

void Stage::start_all(const Numbers& brokers) {
  for (const int32_t broker : brokers) start(broker);
}

void Stage::fence(int32_t broker) {
  EXPECT_TRUE(fence_broker(draft, BrokerId(broker), epoch_of(broker)));
  commit_and_reconcile();
}

void Stage::unfence(int32_t broker) {
  EXPECT_TRUE(unfence_broker(draft, BrokerId(broker), epoch_of(broker)));
  commit_and_reconcile();
}

void Stage::shut_down(int32_t broker) {
  EXPECT_TRUE(begin_shutdown(draft, BrokerId(broker), epoch_of(broker)));
  commit_and_reconcile();
}

void Stage::create(const Numbers& replicas, std::vector<NewTopic::Setting> settings) {
  EXPECT_TRUE(create_topic({"t", -1, -1, {{0, to_broker_ids(replicas)}}, std::move(settings)}));
}

Result<CreatedTopic> Stage::create_topic(NewTopic topic) {
  auto outcome = create_topics(draft, config, random, {std::move(topic)}).front();
  commit_and_reconcile();
  return outcome;
}

Result<> Stage::set(const std::string& name, const std::string& value) {
  auto outcome =
      alter_configs(draft, {{config::Resource::topic, "t", {{name, config::Operation::set, value}}}}).front();
  commit_and_reconcile();
  return outcome;
}

IsrChange Stage::proposal(const Numbers& isr, std::string_view topic, int32_t index) const {
  const metadata::Partition& now = partition(topic, index);
  IsrChange change{{image().find_topic(topic)->id, index}, now.leader_epoch, now.partition_epoch, {}};
  for (const int32_t broker : isr) change.isr.push_back({BrokerId(broker), epoch_of(broker)});
  return change;
}

Result<metadata::Partition> Stage::send(const IsrChange& change, int32_t leader) {
  auto outcome = alter_isr(draft, config, BrokerId(leader), epoch_of(leader), {change}).front();
  EXPECT_TRUE(outcome || draft.encoded_records().empty());
  commit_and_reconcile();
  return outcome;
}

void Stage::propose(const Numbers& isr) {
  EXPECT_EQ(refusal(send(proposal(isr), partition().leader.value)), std::nullopt);
}

bool Stage::report(int32_t broker, int32_t last_epoch, int64_t end_offset) {
  bool news = false;
  for (const auto& [id, asked_at] : awaited_positions(image(), BrokerId(broker))) {
    news = positions.note(image(), BrokerId(broker), epoch_of(broker), asked_at,
                          {id, LeaderEpoch(last_epoch), Offset(end_offset)});
  }
  draft.set_needs_reconcile(news);
  commit_and_reconcile();
  return news;
}

Result<> Stage::elect(Election election) {
  auto outcome = elect_leaders(draft, config, election, {{"t", 0}}, positions).front();
  commit_and_reconcile();
  return outcome;
}

Result<> Stage::reassign(const std::optional<Numbers>& replicas) {
  Reassignment wanted{{"t", 0}, std::nullopt};
  if (replicas) wanted.replicas = to_broker_ids(*replicas);
  auto outcome = alter_reassignments(draft, config, {wanted}).front();
  commit_and_reconcile();
  return outcome;
}

bool Stage::commit() {
  const Bytes entry = draft.encoded_records();
  constexpr size_t kSmallRecords = 1024;
  EXPECT_LE(entry.size(), kMaxEntryBytes + kSmallRecords);
  committed_ = metadata::apply_records(committed_, metadata::decode_records(entry).value()).value();
  const bool pending = draft.needs_reconcile();
  draft = Draft(committed_);
  draft.set_needs_reconcile(pending);
  if (!entry.empty()) next_entry = next_entry + 1;
  return !entry.empty();
}

void Stage::commit_and_reconcile() {
  while (draft.needs_reconcile() && reconcile(draft, config, positions) == Progress::more)
    ASSERT_TRUE(commit());
  commit();
}

}  // namespace millrace::controller
