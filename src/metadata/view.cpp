#include "metadata/view.h"

#include "metadata/image_builder.h"

namespace millrace::metadata {
namespace {

Result<Image> apply_entry(Image image, const Entry& entry) {
  MILLRACE_TRY_VALUE(records, decode_records(entry.records));
  return apply_records(std::move(image), records);
}

Result<View> restart_from(const View& view, const Snapshot& snapshot) {
  if (snapshot.index < view.position.index) {
    return fail(kDiverged, "the metadata snapshot at entry {} is older than entry {}, which was applied",
                snapshot.index, view.position.index);
  }
  MILLRACE_TRY_VALUE(image, apply_entry(Image(), snapshot));
  const std::string& known = view.image->cluster_id();
  if (!known.empty() && image.cluster_id() != known) {
    return fail(kDiverged, "the stored metadata is of cluster {}, not of {}", image.cluster_id(), known);
  }
  return View{snapshot.position(), snapshot.epoch, std::make_shared<const Image>(std::move(image))};
}

}  // namespace

Result<View> advance(View view, const Tail& tail) {
  if (tail.snapshot) {
    MILLRACE_TRY_VALUE(restarted, restart_from(view, *tail.snapshot));
    view = std::move(restarted);
  }
  for (const Entry& entry : tail.entries) {
    if (entry.index < view.position.index || entry.position() == view.position) continue;
    if (!follows(view.position, entry)) {
      return fail(kDiverged, "metadata entry {} does not follow entry {} as it was applied here", entry.index,
                  view.position.index);
    }
    MILLRACE_TRY_VALUE(image, apply_entry(*view.image, entry));
    view = {entry.position(), entry.epoch, std::make_shared<const Image>(std::move(image))};
  }
  return view;
}

Snapshot snapshot_of(const View& view) {
  Snapshot snapshot{view.position.index, view.epoch, {}, view.position.chain};
  if (view.position.index.valid()) encode_records(snapshot_records(*view.image), snapshot.records);
  return snapshot;
}

}  // namespace millrace::metadata
