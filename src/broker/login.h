#pragma once

#include "base/result.h"
#include "protocol/api_key.h"

namespace millrace::broker {

struct Client;
class LoginSession;
class Shard;

// For a client that has a LoginSession: fails if its login has run out, or is being renewed, and `key` has no
// part in renewing it. The connection then closes.
Result<> check_login(const Shard& shard, const Client& client, protocol::ApiKey key);

}  // namespace millrace::broker
