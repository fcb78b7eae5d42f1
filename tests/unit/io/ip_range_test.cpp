#include "io/ip_range.h"

#include <gtest/gtest.h>

namespace millrace::io {
namespace {

bool holds(std::string_view range, std::string_view address) {
  return IpRange::parse(range).value().contains(IpRange::parse(address).value());
}

TEST(IpRange, TakesEverySpellingOfAnAddress) {
  EXPECT_TRUE(holds("0:0:0:0:0:0:0:1", "::1"));
  EXPECT_TRUE(holds("10.0.0.1", "::ffff:10.0.0.1"));
  EXPECT_TRUE(holds("::ffff:a00:1", "10.0.0.1"));
  EXPECT_TRUE(holds("FE80::1", "fe80::1%eth0"));
  EXPECT_FALSE(holds("10.0.0.1", "10.0.0.10"));
}

TEST(IpRange, EndsAtItsBitAndKeepsToItsFamily) {
  EXPECT_TRUE(holds("10.0.16.5/20", "10.0.16.0"));
  EXPECT_TRUE(holds("10.0.16.0/20", "10.0.31.255"));
  EXPECT_FALSE(holds("10.0.16.0/20", "10.0.32.0"));
  EXPECT_FALSE(holds("10.0.16.0/20", "10.0.15.255"));
  EXPECT_FALSE(holds("10.0.16.0/20", "10.0.16.0/19"));
  EXPECT_TRUE(holds("fc00::/7", "fdff::1"));
  EXPECT_FALSE(holds("fc00::/7", "fe00::1"));
  EXPECT_TRUE(holds("0.0.0.0/0", "255.255.255.255"));
  EXPECT_FALSE(holds("0.0.0.0/0", "::1"));
  EXPECT_FALSE(holds("::/0", "10.0.0.1"));
}

TEST(IpRange, RefusesOtherText) {
  for (const char* text : {"", "*", "localhost", "10.0.0", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1",
                           "10.0.0.0/8/8", "::/129", "::/256", "/8"}) {
    EXPECT_FALSE(IpRange::parse(text)) << text;
  }
}

}  // namespace
}  // namespace millrace::io
