#include "coordinators/load.h"

#include "records/batch.h"
#include "records/reader.h"

namespace millrace::coordinators {
namespace {

Result<> replay_batch(records::BatchView batch, StateMachine& machine) {
  if (!batch.crc_ok()) return fail(Errc::corrupt_file, "its checksum is wrong");
  if (batch.record_count() == 0) return {};
  if (batch.is_control()) {
    const std::optional<records::Marker> marker = records::read_marker(batch);
    if (!marker) return fail(Errc::unsupported, "it is a control batch of an unknown kind");
    machine.end_transaction(marker->producer, marker->commits);
    return {};
  }
  Result<> replayed;
  MILLRACE_TRY(records::for_each_record(batch, [&](const records::Record& record) {
    if (!replayed) return;
    const ByteView key = record.key.value_or(ByteView());
    replayed = batch.is_transactional()
                   ? machine.replay_in_transaction(batch.producer_id(), key, record.value)
                   : machine.replay(key, record.value);
  }));
  return replayed;
}

// Returns where the next read starts.
Result<Offset> replay_batches(ByteView bytes, Offset from, StateMachine& machine) {
  Offset next = from;
  for (records::BatchView batch : records::Batches(bytes)) {
    if (auto replayed = replay_batch(batch, machine); !replayed) {
      return fail(replayed.error().code, "the batch at offset {} cannot be used: {}", batch.base_offset(),
                  replayed.error().message);
    }
    next = batch.next_offset();
  }
  if (next <= from) return fail(Errc::corrupt_file, "no batch can be read at offset {}", from);
  return next;
}

}  // namespace

io::Task<Result<>> load(StateLog& log, StateMachine& machine) {
  // A load may outlast delete.retention.ms, and must not replay a record without what ended it.
  const std::shared_ptr<void> kept = log.keep_tombstones();
  // An earlier leader may have acknowledged records above this replica's watermark.
  co_await log.catch_up();

  for (Offset from = log.start_offset(); from < log.end_offset();) {
    const Result<SharedBytes> bytes = co_await log.read(from);
    if (!bytes) co_return fail(bytes.error());
    const Result<Offset> next = replay_batches(bytes->view(), from, machine);
    if (!next) co_return fail(next.error());
    from = *next;
    co_await io::sleep(io::Duration::zero());
  }
  co_return Result<>();
}

}  // namespace millrace::coordinators
