#include "broker/data_folder.h"

#include "io/files.h"

namespace millrace::broker {

Result<std::shared_ptr<io::File>> claim_data_folder(io::Disk& disk, const std::string& folder) {
  for (const char* sign : {"meta.properties", "__cluster_metadata-0", "recovery-point-offset-checkpoint"}) {
    if (!disk.exists(folder + "/" + sign)) continue;
    return fail(
        Errc::invalid_config,
        "the data folder {} belongs to Apache Kafka (it holds {}) and was left untouched: set log.dirs to "
        "an empty folder, and copy topics over with a client",
        folder, sign);
  }
  MILLRACE_TRY(io::make_durable_folder(disk, folder));
  auto lock = disk.lock(folder + "/.lock");
  if (!lock && lock.error().code == Errc::in_use) {
    return fail(Errc::in_use,
                "the data folder {} is locked by another process: stop it, or set another log.dirs", folder);
  }
  return lock;
}

}  // namespace millrace::broker
