#include "security/principal_rules.h"

#include <gtest/gtest.h>

namespace millrace::security {
namespace {

constexpr std::string_view kDuke = "CN=Duke,OU=Users,O=Acme";

Result<std::string> mapped(std::string_view rules, std::string_view subject = kDuke) {
  return PrincipalRules::parse(rules).value().user_of(subject);
}

// Each result is the one that Kafka 4.4's mapper gives.
TEST(PrincipalRules, MapAsKafkaDoes) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {"DEFAULT", kDuke},
      {"  DEFAULT , ", kDuke},
      {",,DEFAULT", kDuke},
      {"RULE:^CN=(.*?),OU=Users.*$/$1/", "Duke"},
      {"RULE:^CN=(.*?),OU=(.*?),.*$/$1@$2/L", "duke@users"},
      {"RULE:^CN=(.*?),.*$/$1/U", "DUKE"},
      {"RULE:^CN=x$/a/, RULE:^CN=([^,]*).*/b$1/,DEFAULT", "bDuke"},
      {"RULE:^CN=x$/a/,DEFAULT", kDuke},
      {"RULE:^.*$/a/,\n  DEFAULT", "a"},
      {"RULE:(.*)/<$1>/", "<CN=Duke,OU=Users,O=Acme><>"},
      {"RULE:CN=(.*?)/$1/", "Duke,OU=Users,O=Acme"},
      {"RULE:.*?/-/", "-C-N-=-D-u-k-e-,-O-U-=-U-s-e-r-s-,-O-=-A-c-m-e-"},
      {R"(RULE:^CN=(\w+).*/$1$2/)", "Duke$2"},
      {R"(RULE:^CN=(\w+).*/$12/)", "Duke2"},
      {R"(RULE:^CN=(\w+).*/$21/)", "$21"},
      {R"(RULE:^CN=(\w+).*/$01$0/)", "DukeCN=Duke,OU=Users,O=Acme"},
      {R"(RULE:^CN=(\w+).*/\$1\/\\/)", R"($1/\)"},
      {R"(RULE:^CN=(?<who>\w+).*/${who}!/)", "Duke!"},
      {R"(RULE:^CN=(x)?(\w+).*/$1$2/)", "Duke"},
      {R"(RULE:^CN=\w{1,9},.*/a,b/)", "a,b"},
      {R"(RULE:(?i)^cn=(\w+).*//)", ""}};
  for (const auto& [rules, user] : cases) EXPECT_EQ(mapped(rules), user) << rules;
  EXPECT_EQ(mapped("RULE:^CN=(.*)$/$1/L", "CN=ÉMILE Ж"), "émile ж");
  EXPECT_EQ(mapped("RULE:^CN=(.*)$/$1/U", "CN=zoë"), "ZOË");
  EXPECT_EQ(mapped(R"(RULE:^CN=a\/(.*)$/$1/)", "CN=a/b"), "b");
  EXPECT_EQ(mapped(R"(RULE:^CN=(.*)\\,(.*)$/$2.$1/)", R"(CN=a\,b)"), "b.a");
}

TEST(PrincipalRules, RefuseASubjectThatNoRuleMatchesWhole) {
  for (const char* rules : {"", "RULE:^CN=x$/a/", "RULE:CN=Duke/a/"}) {
    const Error error = mapped(rules).error();
    EXPECT_EQ(error.code, Errc::authentication_failed);
    EXPECT_TRUE(error.message.ends_with(kDuke)) << error.message;
  }
}

TEST(PrincipalRules, TakeAnEmptySubject) { EXPECT_EQ(mapped("RULE:(.*)/<$1>/L", ""), "<>"); }

TEST(PrincipalRules, NameTheRuleThatIsWrong) {
  const std::vector<std::pair<std::string_view, std::string_view>> cases{
      {"default", "write DEFAULT or"},    {"RULE:a/b", "write DEFAULT or"},
      {"RULE:a/b\\", "write DEFAULT or"}, {"DEFAULT DEFAULT", "a comma"},
      {"RULE:a/b/LU", "optional L or U"}, {"RULE:a/b/c/", "write a slash"},
      {"RULE:(/a/", "missing )"},         {"RULE:(?<!a)b/c/", "look-around"},
      {"RULE:a/$/", "needs a group"},     {"RULE:a/${x}/", "names a group"}};
  for (const auto& [rule, words] : cases) {
    const Error error = PrincipalRules::parse(fmt::format("RULE:x/y/, {}", rule)).error();
    EXPECT_EQ(error.code, Errc::invalid_config);
    EXPECT_TRUE(error.message.contains(fmt::format("rule 2, at \"{}\"", rule))) << error.message;
    EXPECT_TRUE(error.message.contains(words)) << error.message;
  }
}

}  // namespace
}  // namespace millrace::security
