#include "protocol/errors.h"

#include <gtest/gtest.h>

#include "protocol/api_key.h"

namespace millrace::protocol {
namespace {

TEST(Errors, StorageFailuresAreRetriableStorageErrors) {
  for (const Errc cause : {Errc::no_space, Errc::io_failure, Errc::corrupt_file, Errc::not_found}) {
    EXPECT_EQ(to_error_code(cause), ErrorCode::kafka_storage_error);
  }
}

TEST(Errors, ValuesFromTheWireAlwaysHaveAName) {
  EXPECT_EQ(name(ErrorCode{6}), "not_leader_or_follower");
  EXPECT_EQ(name(ErrorCode{9999}), "unknown");
  EXPECT_EQ(name(ApiKey{2}), "ListOffsets");
  EXPECT_EQ(name(ApiKey{-1}), "Unknown");
}

}  // namespace
}  // namespace millrace::protocol
