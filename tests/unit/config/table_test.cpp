#include "config/table.h"

#include <fstream>
#include <iterator>

#include <gtest/gtest.h>

#include "config/reference_page.h"
#include "config/unserved.h"

namespace millrace::config {
namespace {

TEST(Table, NamesAreUniqueAndDefaultsAllowed) {
  for (const auto* table : {&broker_settings(), &topic_settings(), &group_settings()}) {
    for (const Setting& setting : *table) {
      EXPECT_EQ(find_setting(*table, setting.name), &setting) << setting.name;
      EXPECT_TRUE(!setting.default_value || check_value(setting, *setting.default_value)) << setting.name;
    }
  }
}

TEST(Table, NoSettingIsAlsoListedAsUnserved) {
  for (const Setting& setting : broker_settings())
    EXPECT_EQ(find_unserved(setting.name), nullptr) << setting.name;
}

TEST(ReferencePage, IsCommitted) {
  const std::string_view here = __FILE__;
  std::ifstream page(std::string(here.substr(0, here.rfind("tests/unit/"))) + "docs/settings.md");
  ASSERT_TRUE(page.is_open());
  EXPECT_EQ(std::string(std::istreambuf_iterator<char>(page), {}), reference_page())
      << "Refresh it: ./dev build && build/release/millrace settings > docs/settings.md";
}

}  // namespace
}  // namespace millrace::config
