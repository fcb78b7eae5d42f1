#include "broker/api/request.h"

namespace millrace::broker {

std::vector<Api> quotas_apis() { return {}; }

}  // namespace millrace::broker
