#include "broker/login.h"

#include "broker/api/request.h"
#include "broker/login_session.h"

namespace millrace::broker {

Result<> check_login(const Shard&, const Client& client, protocol::ApiKey key) {
  return client.login->permit(key);
}

}  // namespace millrace::broker
