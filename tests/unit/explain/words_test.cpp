#include "explain/words.h"

#include <gtest/gtest.h>

namespace millrace::explain {
namespace {

TEST(Words, NumbersAreRoundedToAUnitThatKeepsThemTrue) {
  EXPECT_EQ(amount(1, "record"), "1 record");
  EXPECT_EQ(amount(1234567, "record"), "1,234,567 records");
  EXPECT_EQ(amount(-100, "record"), "-100 records");
  EXPECT_EQ(span(0), "0 ms");
  EXPECT_EQ(span(1500), "1500 ms");
  EXPECT_EQ(span(3'600'000), "1 hour");
  EXPECT_EQ(span(5'400'000), "90 minutes");
  EXPECT_EQ(span(604'799'000), "7 days");
  EXPECT_EQ(span(INT64_MAX), "106,751,991,167 days");
  EXPECT_EQ(volume(1023), "1,023 bytes");
  EXPECT_EQ(volume(1536 << 10), "1.5 MiB");
  EXPECT_EQ(volume(1023 << 10), "0.999 MiB");
  EXPECT_EQ(volume(INT64_MAX), "8 EiB");
}

TEST(Words, ListsStayShort) {
  EXPECT_EQ(numbered("broker", {1}), "broker 1");
  EXPECT_EQ(numbered("broker", {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}), "brokers 1, 2, 3, 4, 5, 6, 7, 8 and 2 more");
  EXPECT_EQ(named({{"a", 0}, {"a", 2}, {"b", 1}}), "partitions 0 and 2 of 'a' and partition 1 of 'b'");
}

TEST(Words, ANameInACommandIsOneWordToAShell) {
  EXPECT_EQ(shell_word("billing-1.eu"), "billing-1.eu");
  EXPECT_EQ(shell_word("it's $HOME"), R"('it'\''s $HOME')");
  EXPECT_EQ(shell_word(""), "''");
}

}  // namespace
}  // namespace millrace::explain
