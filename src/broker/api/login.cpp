#include "broker/api/request.h"

namespace millrace::broker {

std::vector<Api> login_apis() { return {}; }

}  // namespace millrace::broker
