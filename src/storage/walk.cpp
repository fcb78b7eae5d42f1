#include "storage/walk.h"

#include <algorithm>
#include <chrono>

#include "records/control.h"

namespace millrace::storage {
namespace {

constexpr double kWalkSliceBytes = 2 << 20;
constexpr double kThrottledSlicesPerSecond = 10;

struct WalkedSlice {
  uint64_t disk_bytes = 0;
  bool last = false;
};

// Belongs to whichever pool thread runs its slice.
struct Walker {
  Walker(io::Disk& disk, SegmentSource source, Offset from, BatchVisitor visitor)
      : reader(disk, std::move(source), from), visit(std::move(visitor)) {}

  Result<WalkedSlice> walk(uint64_t slice_bytes) {
    WalkedSlice slice;
    uint64_t bytes_scanned = 0;
    do {
      MILLRACE_TRY_VALUE(batch, reader.next());
      if (!batch) return WalkedSlice{slice.disk_bytes, true};
      if (records::is_lost(*batch)) {
        return fail(Errc::corrupt_file, "{}: the records at offsets {} to {} were lost",
                    reader.source().path(), batch->base_offset(), batch->last_offset());
      }
      const Result<Visit> visited = visit(*batch, static_cast<uint32_t>(reader.position()));
      if (!visited) {
        return fail(visited.error().code, "{}, at offset {}: {}", reader.source().path(),
                    batch->base_offset(), visited.error().message);
      }
      slice.disk_bytes += batch->size() + visited->bytes_written;
      slice.last = visited->stop;
      bytes_scanned += visited->bytes_scanned;
    } while (!slice.last && std::max(slice.disk_bytes, bytes_scanned) < slice_bytes);
    return slice;
  }

  SegmentReader reader;
  BatchVisitor visit;
};

uint64_t slice_bytes_at(const Pace& pace) {
  const double throttled = pace.bytes_per_second / kThrottledSlicesPerSecond;
  return static_cast<uint64_t>(throttled > 0 ? std::min(kWalkSliceBytes, throttled) : kWalkSliceBytes);
}

io::Duration time_allowed_for(uint64_t bytes, const Pace& pace) {
  if (pace.bytes_per_second <= 0) return io::Duration::zero();
  const double seconds = static_cast<double>(bytes) / std::max(pace.bytes_per_second, 1.0);
  return std::chrono::ceil<io::Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace

io::Task<Result<>> walk_segment(Workshop& workshop, Offset from, Pace pace, BatchVisitor visit) {
  const LogContents& contents = workshop.contents;
  if (from < contents.segments.front()->base)
    co_return fail(Errc::not_found, "{}: offset {} was deleted meanwhile", contents.folder, from);
  const auto walker = std::make_shared<Walker>(
      workshop.disk, SegmentSource::of(contents, contents.segment_of(from)), from, std::move(visit));
  const auto traffic = [&] { return pace.traffic ? pace.traffic() : 0; };
  while (true) {
    const io::Instant began = workshop.clock.now();
    const uint64_t traffic_before = traffic();
    const Result<WalkedSlice> slice =
        co_await workshop.run([walker, bytes = slice_bytes_at(pace)] { return walker->walk(bytes); });
    if (!slice) {
      if (means_damage(slice.error()) && from >= contents.segments.front()->base)
        co_await workshop.find_damage(from);
      co_return fail(slice.error());
    }
    const io::Duration took = workshop.clock.now() - began;
    const io::Duration pause = std::max(time_allowed_for(slice->disk_bytes, pace) - took,
                                        traffic() == traffic_before ? io::Duration::zero() : took);
    if (pause > io::Duration::zero()) co_await io::sleep(pause);
    if (slice->last) co_return Result<>();
  }
}

io::Task<Result<>> install(Workshop& workshop, std::shared_ptr<SegmentWriter> writer) {
  const Result<> finished = co_await workshop.run([writer] { return writer->finish(); });
  if (!finished) co_return finished;
  co_return co_await workshop.replace(*writer);
}

}  // namespace millrace::storage
