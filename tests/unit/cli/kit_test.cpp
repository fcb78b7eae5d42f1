#include <boost/json/parse.hpp>
#include <gtest/gtest.h>

#include "base/log.h"
#include "cli/kit/command.h"
#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/units.h"

namespace millrace::cli::kit {
namespace {

constexpr int64_t kHour = 3'600'000;
constexpr int64_t kMarch = 1'772'323'200'000;  // 2026-03-01T00:00:00Z

TEST(Units, ReadsSizes) {
  const std::map<std::string, int64_t> sizes{{"512", 512},      {"512B", 512},         {"1GB", 1'000'000'000},
                                             {"1gib", 1 << 30}, {" 64 KiB\r", 65'536}, {"10m", 10 << 20},
                                             {"1.5K", 1536},    {"0.001MB", 1000}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(parse_size(text), bytes) << text;
  for (const char* text : {"", "GB", "-1", "1.5", "1,5GB", "1.GB", "1e6", "1GB 2MB", "1XB", "9000000TiB"})
    EXPECT_THROW(parse_size(text), UsageError) << text;
}

TEST(Units, ReadsDurations) {
  const std::map<std::string, int64_t> durations{
      {"250", 250},        {"250ms", 250},          {"1.5h", 5'400'000}, {"1h30m", 5'400'000},
      {"7d", 168 * kHour}, {"7 Days", 168 * kHour}, {"2w", 336 * kHour}, {"1m 1s", 61'000}};
  for (const auto& [text, millis] : durations) EXPECT_EQ(parse_duration(text), millis) << text;
  for (const char* text : {"", "h", "-5s", "1.5", "1h30", "1M", "1y", "1,5h", "99999999999999999d"})
    EXPECT_THROW(parse_duration(text), UsageError) << text;
}

TEST(Units, ReadsTimes) {
  const std::map<std::string, int64_t> times{
      {"2026-03-01", kMarch},
      {"2026-03-01T12:00", kMarch + 12 * kHour},
      {"2026-03-01 12:00:05.25+01:00", kMarch + 11 * kHour + 5250},
      {"2026-03-01T00:00:00,123456-0230", kMarch + 5 * kHour / 2 + 123},
      {"2026-03-01t00:00z", kMarch},
      {"1772323200000", kMarch},
      {"now", kMarch},
      {"2h", kMarch - 2 * kHour},
      {"-2h", kMarch - 2 * kHour},
      {"2 hours ago", kMarch - 2 * kHour},
      {"1969-12-31T23:59:59.999", 0},
      {"9999w", 0}};
  for (const auto& [text, millis] : times) EXPECT_EQ(parse_time(text, kMarch), millis) << text;
  for (const char* text : {"", "ago", "-1", "1772323200", "01/02/2026", "2026-02-30", "2026-3-1",
                           "2026-03-01T", "2026-03-01T24:00", "2026-03-01T12", "2026-03-01T12:00 CET", "+2h"})
    EXPECT_THROW(parse_time(text, kMarch), UsageError) << text;
}

TEST(Units, ReadsWhatItPrints) {
  for (int64_t millis = 0; millis < 100 * kMarch; millis = millis * 3 + 7)
    EXPECT_EQ(parse_time(time_text(millis), 0), millis);
  for (const char* name : {"retention.ms", "retention.bytes"}) {
    for (const char* value : {"1000", "1024000", "86400000", "604800000", "1073741824"})
      if (const std::string human = human_value(name, value); !human.empty())
        EXPECT_EQ(plain_value(name, human), value);
  }
  EXPECT_EQ(human_value("retention.ms", "604800000"), "7d");
  EXPECT_EQ(human_value("segment.bytes", "1073741824"), "1GiB");
  EXPECT_EQ(human_value("retention.ms", "-1"), "");
  EXPECT_EQ(size_text(3 << 19), "1.5 MiB");
  EXPECT_EQ(duration_text(2 * kHour + 301'000), "2h 5m");
}

TEST(Table, AlignsWhatATerminalShows) {
  Table table({"NAME", "N"});
  table.add({"né", "1"});
  table.add({"日本語", ""});
  table.add({"\x1b", "3"});
  EXPECT_EQ(table.text(), "NAME    N\nné      1\n日本語  -\n\\x1b    3\n");
}

TEST(Json, EscapesEveryControlAndLosesNoText) {
  std::string text = "é\u009b日";
  for (int code = 0; code < 0x80; ++code) text += static_cast<char>(code);
  std::string appended;
  append_json_string(appended, text);
  for (const std::string& json : {appended, json_text(Json(text))}) {
    EXPECT_EQ(log::printable(json), json);
    EXPECT_EQ(boost::json::parse(json).as_string(), text);
  }
  EXPECT_TRUE(is_utf8(text));
  EXPECT_FALSE(is_utf8("a\xc3"));
  EXPECT_EQ(json_text(Json("\xc3")), R"("\ufffd")");
}

TEST(ClientFlags, LetTheMoreSpecificSourceWin) {
  const ClientFlags flags{.brokers = "flag",
                          .overrides = {"bootstrap.servers=x", " Linger.ms = 1s", "client.id=a=b"}};
  const Settings settings =
      flags.settings({{"linger.ms", "1"}, {"batch.size", "1KiB"}, {"max.block.ms", "7"}});
  EXPECT_EQ(settings.at("bootstrap.servers"), "flag");
  EXPECT_EQ(settings.at("linger.ms"), "1000");
  EXPECT_EQ(settings.at("client.id"), "a=b");
  EXPECT_EQ(settings.at("batch.size"), "1024");
  EXPECT_EQ(settings.at("max.block.ms"), "7");
  EXPECT_THROW(ClientFlags{.overrides = {"acks"}}.settings(), UsageError);
}

}  // namespace
}  // namespace millrace::cli::kit
