#include "broker/login.h"

namespace millrace::broker {

Result<> check_login(const Shard&, const Client&, protocol::ApiKey) { return {}; }

}  // namespace millrace::broker
