#include <random>

#include <gtest/gtest.h>

#include "base/log.h"
#include "cli/pipes/line_parser.h"
#include "cli/pipes/line_splitter.h"
#include "cli/pipes/spelling.h"

namespace millrace::cli {
namespace {

using namespace std::string_literals;
using Lines = std::vector<std::string>;

// A refusal ends the list, as "NUMBER: cause".
Lines split(std::string_view input, LineSplitter::Rules rules, size_t piece) {
  LineSplitter splitter(std::move(rules));
  Lines lines;
  for (bool ended = false; !ended; input.remove_prefix(std::min(piece, input.size()))) {
    ended = input.empty();
    ended ? splitter.end() : splitter.feed(input.substr(0, piece));
    auto line = splitter.next();
    for (; line && *line; line = splitter.next()) lines.emplace_back(**line);
    if (!line) {
      lines.push_back(fmt::format("{}: {}", splitter.number(), line.error().message));
      break;
    }
  }
  return lines;
}

void expect_lines(std::string_view input, const LineSplitter::Rules& rules, const Lines& expected) {
  for (size_t piece = 1; piece <= input.size(); ++piece) {
    EXPECT_EQ(split(input, rules, piece), expected) << "in pieces of " << piece;
  }
}

TEST(LineSplitter, LeavesOutWhatEditorsAdd) {
  expect_lines("\xef\xbb\xbfone\r\n\r\n\n a\rb \nend", {.longest = 5}, {"one", " a\rb ", "end"});
}

TEST(LineSplitter, KeepsEveryByteOnRequest) {
  expect_lines("\xff\xfeone\r\n\nend\n", {.longest = 9, .exact = true}, {"\xff\xfeone\r", "", "end"});
}

TEST(LineSplitter, FindsADelimiterThatIsCutInTwo) {
  expect_lines("a<<=>b\r\n<=><=>c<=", {.delimiter = "<=>", .longest = 3}, {"a<", "b\r\n", "c<="});
}

TEST(LineSplitter, NamesTheLineThatIsTooLong) {
  expect_lines("abc\r\n\nabcd\nabc\n", {.longest = 3}, {"abc", "3: it is longer than 3 bytes"});
}

TEST(LineSplitter, DoesNotTakeAnotherKindOfTextForOneLine) {
  EXPECT_TRUE(split("a\rb\r", {.longest = 9}, 1).at(0).contains("carriage returns but no newline"));
  EXPECT_TRUE(split("\xff\xfex\0\n\0"s, {.longest = 9}, 1).at(0).contains("UTF-16"));
  expect_lines("a\rb\n", {.longest = 9}, {"a\rb"});
}

TEST(LineSplitter, RefusesALongLineBeforeItEnds) {
  LineSplitter splitter({.longest = 10});
  splitter.feed(std::string(20, 'x'));
  EXPECT_FALSE(splitter.next());
}

std::string key_in_hex(std::string_view type, std::string_view text) {
  const auto bytes = find_key_type(type).value()->encode(text);
  if (!bytes) return "refused";
  std::string digits;
  append_hex(digits, *bytes);
  return digits;
}

TEST(KeyType, WritesNumbersBigEndian) {
  EXPECT_EQ(key_in_hex("short", "-2"), "fffe");
  EXPECT_EQ(key_in_hex("Integer", " +010 "), "0000000a");
  EXPECT_EQ(key_in_hex("int64", "-9223372036854775808"), "8000000000000000");
  EXPECT_EQ(key_in_hex("float", "0.1"), "3dcccccd");
  EXPECT_EQ(key_in_hex("double", "-1.5e0"), "bff8000000000000");
  EXPECT_EQ(key_in_hex("boolean", "TRUE"), "01");
  EXPECT_EQ(key_in_hex("hex", "00Ff"), "00ff");
}

TEST(KeyType, RefusesWhatDoesNotFit) {
  const std::pair<const char*, const char*> cases[] = {
      {"short", "32768"}, {"int", "1.0"},    {"int", ""},          {"int", "+-1"},
      {"long", "1,000"},  {"float", "1e39"}, {"boolean", "1"},     {"hex", "abc"},
      {"hex", "0x1f"},    {"hex", "-1"},     {"uuid", "1-1-1-1-1"}};
  for (const auto& [type, text] : cases) EXPECT_EQ(key_in_hex(type, text), "refused") << type << " " << text;
  EXPECT_FALSE(find_key_type("avro"));
}

TEST(JsonRecord, TakesOtherValuesExactlyAsWritten) {
  const auto record = parse_json_record(
      R"( {"key":12345678901234567890123, "value" : {"a": [1.10, "}"]} ,"headers":{"h":true,"h":null}} )");
  ASSERT_TRUE(record) << record.error().message;
  EXPECT_EQ(record->key, "12345678901234567890123");
  EXPECT_EQ(record->value, R"({"a": [1.10, "}"]})");
  EXPECT_EQ(record->headers, (std::vector<OwnedHeader>{{"h", "true"}, {"h"}}));
}

TEST(JsonRecord, SaysWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {"hello", "expected '{' at byte 1"},
      {R"({"value":"a")", "expected ',' or '}' at byte 13"},
      {R"({"value":"a",})", "expected a name"},
      {R"({"value":})", "not one JSON object"},
      {R"({"value":"a"}{"value":"b"})", "more follows"},
      {"{\"value\":\"\xff\"}", "not one JSON object"},
      {R"({"value":)" + std::string(100'000, '['), "too deep"},
      {R"({"key":"a"})", "no value"},
      {R"({"valeu":"a"})", "'valeu' is not one of"},
      {R"({"value":"a","value_hex":"61"})", "given twice"},
      {R"({"value_hex":"6"})", "value_hex: '6' is not pairs"},
      {R"({"value":1,"partition":2147483648})", "the partition must be"},
      {R"({"value":1,"timestamp":"2026-01-01"})", "milliseconds since 1970"},
      {R"({"value":1,"headers":"a=b"})", "an array or an object"},
      {R"({"value":1,"headers":["a","b"]})", "a header must be"},
      {R"({"value":1,"headers":[{"value":"b"}]})", "no key"}};
  for (const auto& [line, cause] : cases) {
    const auto record = parse_json_record(line);
    ASSERT_FALSE(record) << line;
    EXPECT_TRUE(record.error().message.contains(cause)) << record.error().message;
  }
}

TEST(JsonRecord, AnyRecordComesBackAndIsSafeToShow) {
  const Lines pieces{"a",        "\"", "\\", "\n",   "\0"s,          "\x1b", "\x7f",
                     "\xc2\x9b", "é",  "😀", "\xff", "\xed\xa0\x80", "null"};
  std::mt19937 random(6);
  const auto any_bytes = [&]() -> std::optional<std::string> {
    if (random() % 5 == 0) return std::nullopt;
    std::string bytes;
    for (auto left = random() % 4; left > 0; --left) bytes += pieces[random() % pieces.size()];
    return bytes;
  };
  for (int round = 0; round < 1000; ++round) {
    const auto key = any_bytes();
    const auto value = any_bytes();
    std::vector<OwnedHeader> owned(random() % 3);
    std::vector<Header> headers;
    for (OwnedHeader& header : owned) {
      header = {any_bytes().value_or(""), any_bytes()};
      headers.push_back({header.key, header.value});
    }
    std::string line;
    append_json_record(line, {"t", 2, 7, round, key, value, headers});
    ASSERT_EQ(line.back(), '\n');
    line.pop_back();
    ASSERT_EQ(log::printable(line), line);
    const auto back = parse_json_record(line);
    ASSERT_TRUE(back) << line << ": " << back.error().message;
    ASSERT_TRUE(back->key == key && back->value == value && back->headers == owned) << line;
    ASSERT_TRUE(back->partition == 2 && back->timestamp == round) << line;
  }
}

TEST(LineParser, NothingOfOneLineReachesTheNext) {
  LineParser parser(
      {.json = true, .key = "7", .key_type = *find_key_type("short"), .headers = {{"all", "1"}}});
  const Record* record =
      parser.parse(R"({"key_hex":"ff","value":"a","partition":1,"timestamp":5,"headers":{"own":""}})")
          .value();
  EXPECT_EQ(record->key, "\xff");
  ASSERT_EQ(record->headers.size(), 2);
  EXPECT_EQ(record->headers[0].key, "own");

  record = parser.parse(R"({"value":null})").value();
  EXPECT_EQ(record->key, "\0\7"s);
  EXPECT_FALSE(record->value || record->partition || record->timestamp);
  EXPECT_EQ(record->headers.size(), 1);
  EXPECT_FALSE(parser.parse(R"({"key":null,"value":""})").value()->key);
}

}  // namespace
}  // namespace millrace::cli
