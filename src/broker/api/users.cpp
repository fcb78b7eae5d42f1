#include "broker/api/request.h"

namespace millrace::broker {

std::vector<Api> users_apis() { return {}; }

}  // namespace millrace::broker
