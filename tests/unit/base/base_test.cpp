#include <gtest/gtest.h>

#include "base/crc32c.h"
#include "base/ids.h"
#include "base/log.h"

namespace millrace {
namespace {

TEST(Crc32c, MatchesTheStandardCheckValueWholeAndInParts) {
  EXPECT_EQ(crc32c(as_bytes("123456789")), 0xe3069283);
  EXPECT_EQ(crc32c(as_bytes("6789"), crc32c(as_bytes("12345"))), 0xe3069283);
  EXPECT_EQ(crc32c({}), 0U);
}

TEST(Uuid, IsSpelledAsUrlSafeBase64) {
  Uuid id;
  id.bytes[0] = 0xfb;
  id.bytes[1] = 0xff;
  id.bytes[15] = 1;
  EXPECT_EQ(id.to_string(), "-_8AAAAAAAAAAAAAAAAAAQ");
  EXPECT_EQ(Uuid::parse(id.to_string()), id);
  EXPECT_FALSE(Uuid::parse("short"));
  EXPECT_FALSE(Uuid::parse("+/8AAAAAAAAAAAAAAAAAAQ"));
}

TEST(SharedBytes, IsUniqueOnlyOnceItsSlicesAreGone) {
  const SharedBytes block = SharedBytes::copy_of(as_bytes("abcdef"));
  SharedBytes part = block.slice(block.view().subspan(2, 3));
  EXPECT_EQ(as_text(part.view()), "cde");
  EXPECT_FALSE(block.unique());
  part = {};
  EXPECT_TRUE(block.unique());
}

TEST(Log, KeepsTextAndEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(log::printable("caf\xc3\xa9"), "caf\xc3\xa9");
  EXPECT_EQ(log::printable("a\n\x1b[2J"), "a\\x0a\\x1b[2J");
  EXPECT_EQ(log::printable("\xc2\x9b\xff!\xc3"), "\\xc2\\x9b\\xff!\\xc3");
}

}  // namespace
}  // namespace millrace
