#pragma once

#include <cstdint>

#include "io/payload.h"

namespace millrace::broker {

// The reply to a version of ApiVersions that is not served: in version 0, with the range that is.
io::Outgoing refuse_api_versions(int32_t correlation_id);

}  // namespace millrace::broker
