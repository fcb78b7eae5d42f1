#include "config/properties.h"

#include "unit/config/support.h"

namespace millrace::config {
namespace {

using Properties = std::vector<Property>;
using namespace std::string_view_literals;

Properties parse(std::string_view text) { return parse_properties("f", text).value(); }

TEST(Properties, TakesEverySeparator) {
  EXPECT_EQ(parse("a=1\nb:2\nc 3\n  d\t = \t4\ne : =5\nf\ng=x=y:z # kept"),
            (Properties{{"a", "1", 1},
                        {"b", "2", 2},
                        {"c", "3", 3},
                        {"d", "4", 4},
                        {"e", "=5", 5},
                        {"f", "", 6},
                        {"g", "x=y:z # kept", 7}}));
}

TEST(Properties, SkipsCommentsWhichNeverContinue) {
  EXPECT_EQ(parse("# one\\\na=1\n\n   ! two \\u\n \t\nb=2"), (Properties{{"a", "1", 2}, {"b", "2", 6}}));
}

TEST(Properties, CountsLinesWithAnyEnding) {
  EXPECT_EQ(parse("a=1\r\n\r\nb=2\rc=3\n\rd=4"),
            (Properties{{"a", "1", 1}, {"b", "2", 3}, {"c", "3", 4}, {"d", "4", 6}}));
}

TEST(Properties, JoinsContinuedLines) {
  EXPECT_EQ(parse("a=1,\\\r\n    2,\\\n  #3\nb=x\\\\\nc=y\\\n\nd=z\\"),
            (Properties{{"a", "1,2,#3", 1}, {"b", "x\\", 4}, {"c", "y", 5}, {"d", "z", 7}}));
  EXPECT_EQ(parse("\\"), Properties{});
}

TEST(Properties, DecodesEscapes) {
  EXPECT_EQ(parse(R"(a\ b\=c=x\://\t\q\u0041\u00e9\u20AC\ud83d\ude00é)"),
            (Properties{{"a b=c", "x://\tqAé€😀é", 1}}));
}

TEST(Properties, SkipsByteOrderMarks) {
  EXPECT_EQ(parse("\xEF\xBB\xBF# c\nx=1\n\xEF\xBB\xBFy=2"), (Properties{{"x", "1", 2}, {"y", "2", 3}}));
}

TEST(Properties, NamesTheLineOfABadEscape) {
  for (const char* value : {"C:\\users", "\\u12", "\\ud83d", "\\ude00\\ude00", "\\ud83d\\u0041", "\\u-123"}) {
    EXPECT_TRUE(has(refusal(parse_properties("f", std::string("\na=") + value)), "f:2: \\u must")) << value;
  }
}

TEST(Properties, SaysHowToSaveAUtf16File) {
  EXPECT_TRUE(has(refusal(parse_properties("f", "\xFF\xFEx\0=\0y\0"sv)), "save it as UTF-8"));
}

}  // namespace
}  // namespace millrace::config
