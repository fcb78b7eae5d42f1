#include "controller/access.h"

#include <random>
#include <set>

#include "metadata/acl_search.h"
#include "metadata/image_builder.h"
#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

using config::Mechanism;
using security::Acl;
using security::AclFilter;
using security::Operation;
using security::PatternType;
using security::Permission;
using security::ResourceType;

Acl reading(std::string topic) {
  return {ResourceType::topic, PatternType::literal, std::move(topic), "User:ann", "*",
          Operation::read,     Permission::allow};
}

UserChange new_user(std::string name) {
  return {std::move(name),
          {{.mechanism = Mechanism::scram_sha_256,
            .iterations = 4096,
            .salt = {1},
            .salted_password = Bytes(32)}}};
}

QuotaChange new_quota(std::string user) { return {{{"user", std::move(user)}}, {{"producer_byte_rate", 1}}}; }

class AccessTest : public testing::Test, public Stage {
 protected:
  const metadata::Access& access() const { return *image().access(); }

  // Without a draft's bound on size.
  template <typename Make>
  void fill(size_t count, Make make) {
    std::vector<metadata::Record> records;
    records.reserve(count);
    for (size_t i = 0; i < count; ++i) records.emplace_back(make(std::to_string(i)));
    draft = Draft(metadata::apply_records(image(), records).value());
  }
  void fill_acls(size_t count) {
    fill(count, [](const std::string& name) { return metadata::AclRecord{reading(name)}; });
  }
};

TEST_F(AccessTest, NothingIsWrittenBelowItsLevel) {
  draft.add(metadata::ClusterRecord{image().cluster_id(), metadata::kAccessLevel - 1});
  commit();
  config.initial_users = {{Mechanism::scram_sha_256, "first", "secret"}};
  create_first_users(draft, config, random);
  for (const Error& error :
       {create_acls(draft, {reading("t")})[0].error(), delete_acls(draft, {{}})[0].error(),
        alter_users(draft, {new_user("u")})[0].error(), alter_quotas(draft, {new_quota("u")})[0].error()}) {
    EXPECT_TRUE(error.message.contains("upgrade every broker"));
  }
  EXPECT_FALSE(commit());
}

TEST_F(AccessTest, FirstUsersAreMadeOnceEvenAcrossASnapshot) {
  config.initial_users = {{Mechanism::scram_sha_256, "first", "one"},
                          {Mechanism::scram_sha_512, "first", "two"}};
  create_first_users(draft, config, random);
  commit();
  const auto credentials = (*access().users.find("first"))->credentials;
  ASSERT_EQ(credentials.size(), 2);
  for (const auto& [mechanism, user, password] : config.initial_users) {
    const Bytes& salt = credentials.at(mechanism).salt;
    EXPECT_EQ(credentials.at(mechanism),
              security::make_credential(mechanism, security::salt_password(mechanism, password, salt, 4096),
                                        salt, 4096));
    EXPECT_TRUE(alter_users(draft, {{user, {{.mechanism = mechanism, .removes = true}}}})[0]);
  }
  Bytes snapshot;
  metadata::encode_records(metadata::snapshot_records(image()), snapshot);
  Draft restarted(metadata::apply_records({}, metadata::decode_records(snapshot).value()).value());
  create_first_users(restarted, config, random);
  EXPECT_TRUE(restarted.image().access()->users.empty());
}

TEST_F(AccessTest, WhatChangesNothingWritesNothing) {
  for (const bool is_new : {true, false}) {
    EXPECT_TRUE(create_acls(draft, {reading("t")})[0]);
    EXPECT_TRUE(alter_quotas(draft, {new_quota("u")})[0]);
    EXPECT_TRUE(delete_acls(draft, {{.resource = "other"}})[0]->empty());
    EXPECT_EQ(commit(), is_new);
  }
}

TEST_F(AccessTest, AnItemAndARequestAreBounded) {
  const std::string long_name(kMaxAccessItemBytes + 1, 'x');
  EXPECT_EQ(refusal(create_acls(draft, {reading(long_name)})[0]), Errc::policy_violation);
  EXPECT_EQ(refusal(alter_users(draft, {new_user(long_name)})[0]), Errc::policy_violation);
  EXPECT_EQ(refusal(alter_quotas(draft, {new_quota(long_name)})[0]), Errc::policy_violation);
  EXPECT_EQ(refusal(create_acls(draft, std::vector(kMaxAccessChangesPerRequest + 1, reading("t")))[0]),
            Errc::policy_violation);
  EXPECT_FALSE(commit());
}

TEST_F(AccessTest, AFullClusterTakesChangesButNothingNew) {
  fill(kMaxAccessItems, [](const std::string& name) {
    return metadata::QuotaRecord{{{security::Naming::named, name}, {2.0}}};
  });
  const Outcomes<> outcomes = alter_quotas(draft, {new_quota("0"), new_quota("new")});
  EXPECT_TRUE(outcomes[0]);
  EXPECT_EQ(refusal(outcomes[1]), Errc::policy_violation);
}

TEST_F(AccessTest, AFilterThatMatchesMoreThanAnEntryHoldsDeletesNothing) {
  fill(1000,
       [](const std::string& name) { return metadata::AclRecord{reading(name + std::string(900, 'x'))}; });
  EXPECT_EQ(refusal(delete_acls(draft, {{}})[0]), Errc::policy_violation);
  EXPECT_EQ(access().acls.size(), 1000);
}

TEST_F(AccessTest, ARequestsSearchesAreBounded) {
  constexpr size_t kAcls = 2000;
  fill_acls(kAcls);
  constexpr size_t kScans = kMaxAclsExaminedPerRequest / kAcls;
  const auto scans = delete_acls(draft, std::vector(kScans + 1, AclFilter{.principal = "User:nobody"}));
  EXPECT_TRUE(scans[kScans - 1]);
  EXPECT_EQ(refusal(scans[kScans]), Errc::policy_violation);
  EXPECT_EQ(metadata::find_acls(access(), {.resource = "7"}).examined, 1);
}

TEST_F(AccessTest, ASearchFindsWhatAScanWould) {
  std::mt19937 seeded(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  const std::vector<std::string> names{"*", "a", "ab", "abc", "b"};
  const auto name = [&] { return names[seeded() % names.size()]; };
  std::set<Acl> model;
  for (int step = 0; step < 500; ++step) {
    Acl acl = reading(name());
    acl.resource_type = seeded() % 2 == 0 ? ResourceType::topic : ResourceType::user;
    acl.pattern_type = seeded() % 2 == 0 ? PatternType::literal : PatternType::prefixed;
    acl.principal += name();
    ASSERT_TRUE(create_acls(draft, {acl})[0]);
    model.insert(acl);
    if (step % 5 != 0) continue;

    AclFilter filter{.resource_type = seeded() % 2 == 0 ? ResourceType::any : ResourceType::user,
                     .pattern_type = static_cast<PatternType>(1 + seeded() % 4)};
    if (seeded() % 8 != 0) filter.resource = name();
    const std::vector<Acl> deleted = delete_acls(draft, {filter})[0].value();
    EXPECT_EQ(deleted.size(), std::erase_if(model, [&](const Acl& each) { return filter.matches(each); }));
    commit();
    std::set<Acl> held;
    for (const metadata::AclPtr& each : access().acls_by_principal) held.insert(*each);
    ASSERT_TRUE(held == model);
    ASSERT_EQ(access().acls.size(), model.size());
  }
}

TEST(MaxPartitions, CountsEarlierItemsOfTheRequestAndSparesOnlyTheCoordinatorsTopics) {
  Stage stage;
  stage.config.max_partitions = 3;
  stage.start(1);
  const auto created =
      create_topics(stage.draft, stage.config, stage.random,
                    {{"a", 2}, {"b", 2}, {"c", 1}, {std::string(metadata::kShareGroupsTopic), 1}});
  EXPECT_TRUE(created[0] && created[2]);
  EXPECT_EQ(refusal(created[1]), Errc::policy_violation);
  EXPECT_EQ(refusal(created[3]), Errc::policy_violation);
  EXPECT_EQ(refusal(stage.create_topic({"a", 2})), Errc::topic_exists);
  const auto ensured = ensure_topics(stage.draft, stage.config, stage.random,
                                     {"a", std::string(metadata::kTransactionsTopic)}, true);
  EXPECT_TRUE(ensured[0] && ensured[1]);
}

}  // namespace
}  // namespace millrace::controller
