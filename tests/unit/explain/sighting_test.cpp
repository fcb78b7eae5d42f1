#include "explain/sighting.h"

#include <gtest/gtest.h>

#include "records/builder.h"
#include "records/control.h"

namespace millrace::explain {
namespace {

using What = Sighting::What;

class SightingTest : public testing::Test {
 protected:
  // One record. A producer makes it transactional.
  void add(int64_t offset, const Bytes& key, int64_t producer = -1, bool has_value = true) {
    records::BatchBuilder builder(
        {.base_offset = Offset(offset), .producer_id = ProducerId(producer), .transactional = producer >= 0});
    append(builder.add(100 + offset, ByteView(key), has_value ? records::NullableBytes(key) : std::nullopt)
               .build(),
           offset);
  }

  void add_marker(int64_t offset, int64_t producer, bool commits) {
    append(records::marker_batch({ProducerId(producer), 0, 0, commits}, 0), offset);
  }

  void append(const SharedBytes& batch, int64_t offset) {
    const size_t at = log.size();
    log.insert(log.end(), batch.view().begin(), batch.view().end());
    records::stamp_base_offset(MutableBytes(log).subspan(at), Offset(offset));
  }

  Sighting at(int64_t offset, const std::vector<AbortedRun>& aborted = {}) {
    Sighting sighting(offset);
    EXPECT_TRUE(sighting.read(log, aborted));
    return sighting;
  }

  Bytes log;
};

TEST_F(SightingTest, TellsRecordsTombstonesGapsAndLossesApart) {
  add(0, {1});
  add(2, {2});
  add(3, {1}, -1, false);
  append(records::lost_batch(Offset(4), Offset(6), LeaderEpoch(0)), 4);
  EXPECT_EQ(at(0).what, What::record);
  EXPECT_EQ(at(0).timestamp, 100);
  EXPECT_EQ(at(0).replaced_at, 3);
  EXPECT_EQ(at(1).what, What::gap);
  EXPECT_EQ(at(1).first_record, 2);
  EXPECT_EQ(at(2).replaced_at, std::nullopt);
  EXPECT_EQ(at(3).what, What::tombstone);
  EXPECT_EQ(at(5).what, What::lost);
  EXPECT_EQ(at(5).read_to, 6);
}

TEST_F(SightingTest, AnAbortedRecordReplacesNothingAndEndsAtItsMarker) {
  add(0, {1});
  add(1, {1}, 7);
  add_marker(2, 7, false);
  add(3, {1}, 7);
  add_marker(4, 7, true);
  const std::vector<AbortedRun> aborted{{7, 1}};
  EXPECT_EQ(at(0, aborted).replaced_at, 3);
  EXPECT_EQ(at(1, aborted).what, What::aborted);
  EXPECT_EQ(at(1, aborted).first_record, 3);
  EXPECT_EQ(at(4, aborted).what, What::marker);
  EXPECT_EQ(at(4, aborted).first_record, std::nullopt);
}

TEST_F(SightingTest, ABatchThatIsCutShortIsLeftAndADamagedOneRefused) {
  add(0, {1});
  add(1, {1});
  log.pop_back();
  EXPECT_EQ(at(0).read_to, 1);
  log[records::kBatchHeaderSize] ^= 1;
  EXPECT_FALSE(Sighting(0).read(log, {}));
}

}  // namespace
}  // namespace millrace::explain
