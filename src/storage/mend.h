#pragma once

#include "storage/inspector.h"
#include "storage/workshop.h"

namespace millrace::storage {

// As Log::mend().
io::Task<Result<>> mend(Workshop& workshop, Inspector& inspector, CopySource source, Offset give_up_from);

}  // namespace millrace::storage
