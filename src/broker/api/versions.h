#pragma once

#include <cstdint>

#include "config/broker_config.h"
#include "io/payload.h"
#include "metadata/image.h"

namespace millrace::broker {

// The reply to a version of ApiVersions that is not served: in version 0, with the range that is.
io::Outgoing refuse_api_versions(int32_t correlation_id);

// The reply to a whole ApiVersions request, for a client that has yet to log in.
Result<io::Outgoing> answer_api_versions(ByteView frame, const config::BrokerConfig& config,
                                         const metadata::Image& image);

}  // namespace millrace::broker
