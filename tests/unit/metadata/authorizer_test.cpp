#include "metadata/authorizer.h"

#include <random>

#include <gtest/gtest.h>

#include "metadata/image_builder.h"

namespace millrace::metadata {
namespace {

using security::Acl;
using security::Operation;
using security::PatternType;
using security::Permission;
using security::ResourceType;

Image image_with(const std::vector<Acl>& acls) {
  std::vector<Record> records;
  records.reserve(acls.size());
  for (const Acl& acl : acls) records.emplace_back(AclRecord{acl});
  return apply_records(Image(), records).value();
}

// The rules, applied to every ACL in turn.
struct Model {
  std::vector<Acl> acls;
  config::BrokerConfig config;
  std::string principal;
  std::string host;

  static bool is_about(const Acl& acl, ResourceType type, const std::string& name) {
    if (acl.resource_type != type) return false;
    if (acl.pattern_type == PatternType::prefixed) return name.starts_with(acl.resource);
    return acl.resource == name || acl.resource == "*";
  }

  bool is_for_client(const Acl& acl) const {
    return (acl.principal == principal || acl.principal == "User:*") &&
           (acl.host == "*" || acl.host == host || (acl.host == "10.0.0.0/8" && host.starts_with("10.")));
  }

  bool allows(ResourceType type, const std::string& name, Operation wanted) const {
    using enum Operation;
    static const std::set<std::pair<Operation, Operation>> implied{{read, describe},
                                                                   {write, describe},
                                                                   {remove, describe},
                                                                   {alter, describe},
                                                                   {alter_configs, describe_configs}};
    if (principal == "User:root") return true;
    bool has_acls = false;
    bool allowed = false;
    for (const Acl& acl : acls) {
      if (!is_about(acl, type, name)) continue;
      has_acls = true;
      if (!is_for_client(acl)) continue;
      const bool named = acl.operation == wanted || acl.operation == all;
      if (acl.permission == Permission::deny && named) return false;
      allowed |= acl.permission == Permission::allow && (named || implied.contains({acl.operation, wanted}));
    }
    return has_acls ? allowed : config.allow_everyone_if_no_acl_found;
  }

  // No ACL has a "z", so these stand for all names.
  bool allows_some(ResourceType type, Operation wanted) const {
    return allows(type, "z", wanted) || std::ranges::any_of(acls, [&](const Acl& acl) {
             return allows(type, acl.resource, wanted) || allows(type, acl.resource + "z", wanted);
           });
  }
};

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  size_t below(size_t limit) { return random_() % limit; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // From few letters, so that names are often prefixes of each other.
  std::string name(size_t shortest) {
    std::string text(shortest + below(4), ' ');
    for (char& letter : text) letter = one_of({'a', 'a', 'a', 'b', 'b', '*', '\xff'});
    return text;
  }
  ResourceType type() { return one_of({ResourceType::topic, ResourceType::group}); }
  Operation operation() {
    using enum Operation;
    return one_of({read, write, create, remove, alter, describe, describe_configs, alter_configs});
  }
  Acl acl() {
    return {type(),
            one_of({PatternType::literal, PatternType::prefixed}),
            name(1),
            one_of({"User:ann", "User:anna", "User:root", "User:*", "Group:*"}),
            one_of({"*", "*", "10.0.0.1", "10.0.0.0/8", "::1"}),
            below(3) == 0 ? Operation::all : operation(),
            one_of({Permission::allow, Permission::allow, Permission::deny})};
  }

 private:
  std::mt19937 random_;
};

TEST(Authorizer, AgreesWithANaiveModel) {
  std::map<std::pair<bool, bool>, int> seen;  // By whether it was allowed, and whether by a rule.
  for (uint32_t seed = 1; seed <= 200; ++seed) {
    Dice dice(seed);
    Model model;
    model.config.super_users = {"User:root"};
    model.config.allow_everyone_if_no_acl_found = dice.below(3) == 0;
    model.acls.resize(dice.below(80));
    for (Acl& acl : model.acls) acl = dice.acl();
    const Image image = image_with(model.acls);

    for (int question = 0; question < 50; ++question) {
      model.principal = dice.one_of({"User:ann", "User:ann", "User:anna", "User:an", "User:root"});
      model.host = dice.one_of({"10.0.0.1", "10.0.0.12", "110.0.0.1", "::1"});
      const Authorizer authorizer(*image.access(), model.config, model.principal, model.host);
      const ResourceType type = dice.type();
      const Operation operation = dice.operation();
      const std::string name = dice.name(dice.below(3));
      const Verdict verdict = authorizer.decide(type, name, operation);
      ASSERT_EQ(verdict.allowed, model.allows(type, name, operation)) << "seed " << seed << ", " << name;
      ASSERT_EQ(authorizer.allows_some(type, operation), model.allows_some(type, operation))
          << "seed " << seed;
      ++seen[{verdict.allowed, verdict.rule != nullptr}];
      if (verdict.rule == nullptr) continue;
      ASSERT_EQ(verdict.rule->permission == Permission::allow, verdict.allowed);
      ASSERT_TRUE(Model::is_about(*verdict.rule, type, name) && model.is_for_client(*verdict.rule));
    }
  }
  ASSERT_EQ(seen.size(), 4U);
  for (const auto& [kind, count] : seen) EXPECT_GT(count, 50);
}

TEST(Authorizer, KnowsAHostInAnySpelling) {
  const auto allows = [](const std::string& in_acl, std::string_view peer) {
    const Image image = image_with({{ResourceType::topic, PatternType::literal, "t", "User:ann", in_acl,
                                     Operation::read, Permission::allow}});
    const config::BrokerConfig config;
    return Authorizer(*image.access(), config, "User:ann", peer)
        .decide(ResourceType::topic, "t", Operation::read)
        .allowed;
  };
  EXPECT_TRUE(allows("10.0.0.1", "::ffff:10.0.0.1"));
  EXPECT_TRUE(allows("0:0:0:0:0:0:0:1", "::1"));
  EXPECT_FALSE(allows("localhost", "127.0.0.1"));
  EXPECT_FALSE(allows("0.0.0.0/0", ""));
}

}  // namespace
}  // namespace millrace::metadata
