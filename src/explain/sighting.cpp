#include "explain/sighting.h"

#include <algorithm>

#include "records/control.h"
#include "records/reader.h"
#include "records/weight.h"

namespace millrace::explain {
namespace {

using What = Sighting::What;

void see(Sighting& sighting, const records::Record& record, bool is_aborted) {
  const int64_t offset = record.offset.value;
  if (offset < sighting.offset) return;
  if (offset == sighting.offset) {
    sighting.what = record.value ? What::record : What::tombstone;
    if (is_aborted) sighting.what = What::aborted;
    sighting.timestamp = record.timestamp;
    if (record.key) sighting.key.emplace(record.key->begin(), record.key->end());
  }
  if (is_aborted) return;
  if (!sighting.first_record) {
    sighting.first_record = offset;
    sighting.first_record_timestamp = record.timestamp;
  }
  const bool same_key = sighting.key && record.key && std::ranges::equal(*sighting.key, *record.key);
  if (same_key && offset > sighting.offset && !sighting.replaced_at) sighting.replaced_at = offset;
}

}  // namespace

Result<> Sighting::read(ByteView batches, std::vector<AbortedRun> aborted) {
  // The console runs this inside a broker, so what swells too far is left for the next fetch.
  size_t spent = 0;
  for (const records::BatchView batch : records::Batches(batches)) {
    if (spent >= records::kHeaviestShown) break;
    const int64_t first = batch.base_offset().value;
    if (!batch.crc_ok()) return fail(Errc::corrupt_batch, "the batch at offset {} is damaged", first);
    const auto belongs_to = [&](const AbortedRun& run) {
      return batch.is_transactional() && run.producer_id == batch.producer_id().value &&
             run.first_offset <= first;
    };
    if (batch.is_control()) {
      std::erase_if(aborted, belongs_to);
      const bool holds_offset = first <= offset && offset <= batch.last_offset().value;
      if (holds_offset && batch.record_count() > 0) what = What::marker;
      if (holds_offset && records::is_lost(batch)) what = What::lost;
    } else if (batch.record_count() > 0) {
      MILLRACE_TRY_VALUE(weight, records::weigh(batch, records::kHeaviestShown));
      spent += weight;
      const bool is_aborted = std::ranges::any_of(aborted, belongs_to);
      MILLRACE_TRY(records::for_each_record(
          batch, [&](const records::Record& record) { see(*this, record, is_aborted); }));
    }
    read_to = std::max(read_to, batch.next_offset().value);
  }
  return {};
}

}  // namespace millrace::explain
