#pragma once

#include "base/result.h"
#include "coordinators/state_log.h"
#include "coordinators/state_machine.h"
#include "io/task.h"

namespace millrace::coordinators {

// Waits until all of `log` is durable, then replays it into `machine`, letting other work run between
// reads. Nothing may append meanwhile. A damaged or unknown record is an error: none is skipped.
io::Task<Result<>> load(StateLog& log, StateMachine& machine);

}  // namespace millrace::coordinators
