#pragma once

#include <string>
#include <vector>

#include "storage/offline/repair_plan.h"

namespace millrace::storage::offline {

// Leaves a folder that opens, in which every good batch has its old offsets. Batches without records stand
// for the others; with several replicas they say "lost". Nothing else may use the folder. A new checkpoint
// commits the work, and after a crash before that it can be inspected and repaired again. Returns the files
// that hold the bytes which were taken out. Blocks.
Result<std::vector<std::string>> repair(io::Disk& disk, const RepairPlan& plan, int64_t now_ms);

}  // namespace millrace::storage::offline
