#include "cli/acl_flags.h"

#include <gtest/gtest.h>

#include "cli/kit/command.h"

namespace millrace::cli {
namespace {

using security::Acl;
using Lines = std::set<std::string>;

Lines lines(const std::set<Acl>& acls) {
  Lines all;
  for (const Acl& acl : acls) {
    all.insert(fmt::format("{} {} {} {} {}{}", name(acl.permission), acl.principal, acl.host,
                           name(acl.operation), acl.resource,
                           acl.pattern_type == security::PatternType::prefixed ? "..." : ""));
  }
  return all;
}

void expect_refusal(const AclFlags& flags, std::string_view words) {
  try {
    flags.spelled_out();
    ADD_FAILURE() << words;
  } catch (const kit::UsageError& error) {
    EXPECT_TRUE(std::string_view(error.what()).contains(words)) << error.what();
  }
}

TEST(AclFlags, EachResourceGetsTheOperationsThatItHas) {
  const AclFlags flags{.deny = {{"ann"}, {"::1"}},
                       .topics = {"t"},
                       .groups = {"g"},
                       .cluster = true,
                       .pattern = "prefixed",
                       .operations = {"write, READ", "idempotent_write"}};
  EXPECT_EQ(lines(flags.spelled_out()),
            (Lines{"Deny User:ann ::1 Read t...", "Deny User:ann ::1 Write t...",
                   "Deny User:ann ::1 Read g...", "Deny User:ann ::1 IdempotentWrite kafka-cluster"}));
}

TEST(AclFlags, APrincipalWithoutATypeIsAUser) {
  const AclFlags flags{.allow = {{"*", "User:bob", "CN=a:b,O=c"}}, .topics = {"*"}, .operations = {"all"}};
  EXPECT_EQ(lines(flags.spelled_out()),
            (Lines{"Allow User:* * All *", "Allow User:bob * All *", "Allow User:CN=a:b,O=c * All *"}));
}

TEST(AclFlags, WhatWouldMatchNothingIsRefused) {
  expect_refusal({.deny = {{"ann"}, {"db.example"}}, .topics = {"t"}, .producer = true}, "not an IP address");
  expect_refusal({.deny = {{"user:ann"}}, .topics = {"t"}, .producer = true}, "spelled User:");
  expect_refusal({.deny = {{"ann"}}, .topics = {"t*"}, .producer = true}, "prefixed");
  expect_refusal({.deny = {{"ann"}}, .groups = {"*"}, .pattern = "prefixed", .operations = {"read"}},
                 "alone and literal");
  expect_refusal({.deny = {{"ann"}}, .groups = {"g"}, .operations = {"read,write"}}, "has Write");
  expect_refusal({.deny = {{"ann"}}, .topics = {"t"}, .groups = {"g"}, .producer = true}, "a Group has none");
  expect_refusal({.deny = {{"ann"}}, .topics = {"t"}, .consumer = true}, "--group");
  expect_refusal({.allow = {{"ann"}}, .deny = {{}, {"::1"}}, .topics = {"t"}, .producer = true},
                 "--deny-principal");
  expect_refusal({.allow = {{""}}, .topics = {"t"}, .producer = true}, "is empty");
}

TEST(AclFlags, EveryKindOfOptionNarrowsASelection) {
  std::set<Acl> acls =
      AclFlags{.allow = {{"ann"}}, .deny = {{"bob"}, {"::1"}}, .topics = {"orders"}, .operations = {"read"}}
          .spelled_out();
  acls.merge(AclFlags{.allow = {{"bob"}}, .topics = {"ord"}, .pattern = "prefixed", .operations = {"write"}}
                 .spelled_out());
  const std::string ann = "Allow User:ann * Read orders";
  const std::string denial = "Deny User:bob ::1 Read orders";
  const std::string prefix = "Allow User:bob * Write ord...";
  const auto selected = [&](const AclFlags& flags) { return lines(flags.select(acls)); };
  EXPECT_EQ(selected({}), (Lines{ann, denial, prefix}));
  EXPECT_EQ(selected({.principals = {"bob"}}), (Lines{denial, prefix}));
  EXPECT_EQ(selected({.allow = {{"bob"}}}), Lines{prefix});
  EXPECT_EQ(selected({.deny = {{}, {"::1"}}}), Lines{denial});
  EXPECT_EQ(selected({.topics = {"orders"}}), (Lines{ann, denial}));
  EXPECT_EQ(selected({.topics = {"orders"}, .pattern = "match"}), (Lines{ann, denial, prefix}));
  EXPECT_EQ(selected({.pattern = "prefixed"}), Lines{prefix});
  EXPECT_EQ(selected({.groups = {"orders"}}), Lines());
  EXPECT_EQ(selected({.producer = true}), Lines{prefix});
  EXPECT_EQ(selected({.principals = {"bob"}, .operations = {"read"}}), Lines{denial});
}

}  // namespace
}  // namespace millrace::cli
