#include "client/admin/users.h"

#include "client/admin/answers.h"
#include "config/text.h"
#include "protocol/alter_user_scram_credentials.h"
#include "protocol/describe_user_scram_credentials.h"
#include "security/scram.h"

namespace millrace::client::admin {
namespace {

using config::Mechanism;
using protocol::AlterUserScramCredentialsRequest;
using protocol::DescribeUserScramCredentialsRequest;
using protocol::DescribeUserScramCredentialsResponse;

constexpr size_t kSaltSize = 32;

Users users_in(const DescribeUserScramCredentialsResponse& response) {
  Users users;
  for (const auto& result : response.results) {
    for (const auto& [number, iterations] : result.credential_infos) {
      const auto mechanism = static_cast<Mechanism>(number);
      if (mechanism == Mechanism::scram_sha_256 || mechanism == Mechanism::scram_sha_512)
        users[result.user][mechanism] = iterations;
    }
  }
  return users;
}

// Kafka takes only one change of a user in a request.
io::Task<Outcome<>> alter(Cluster& cluster, const std::string& user, AlterUserScramCredentialsRequest request,
                          Attempts& attempts) {
  const auto altered =
      co_await ask_about(cluster, AnyBroker(), std::move(request),
                         &protocol::AlterUserScramCredentialsResponse::results, user_subject(user), attempts);
  if (!altered) co_return failure(altered.error());
  co_return Outcome<>();
}

// No answer tells one password from another, so this sees only credentials come and go.
io::Task<> await_credentials(Cluster& cluster, const std::string& user, const Credentials& changed,
                             bool present, const Attempts& attempts) {
  DescribeUserScramCredentialsRequest request;
  request.users.emplace().push_back({user});
  const auto shows = [&](const DescribeUserScramCredentialsResponse& response) {
    const Credentials shown = users_in(response)[user];
    return response.error_code != ErrorCode::none || std::ranges::all_of(changed, [&](const auto& entry) {
             return shown.contains(entry.first) == present;
           });
  };
  co_await await_spread(cluster, std::move(request), shows, attempts);
}

}  // namespace

std::string user_subject(std::string_view name) { return "user " + config::in_quotes(name); }

io::Task<Outcome<Users>> list_users(Cluster& cluster, Attempts& attempts) {
  // Null means all too, but Kafka sends no answer to it if it has to deny it.
  DescribeUserScramCredentialsRequest request;
  request.users.emplace();
  const auto response = co_await ask_for(cluster, std::move(request), "the users", attempts);
  if (!response) co_return failure(response.error());
  co_return users_in(*response);
}

io::Task<Outcome<>> set_password(Cluster& cluster, std::string user, std::string password,
                                 Credentials credentials, Attempts& attempts) {
  for (const auto& [mechanism, iterations] : credentials) {
    Bytes salt;
    while (salt.size() < kSaltSize) append_big_endian(salt, cluster.context().random.next());
    AlterUserScramCredentialsRequest request;
    request.upsertions.push_back({user, std::to_underlying(mechanism), iterations, salt,
                                  security::salt_password(mechanism, password, salt, iterations)});
    const Outcome<> set = co_await alter(cluster, user, std::move(request), attempts);
    if (set) continue;
    const Mechanism first = credentials.begin()->first;
    if (mechanism == first) co_return set;
    co_return failure(set.error().kind(),
                      "{}; only {} is known to have the new password, so set it again for {}",
                      set.error().what(), config::name(first), config::name(mechanism));
  }
  co_await await_credentials(cluster, user, credentials, true, attempts);
  co_return Outcome<>();
}

io::Task<Outcome<>> delete_credentials(Cluster& cluster, std::string user, Credentials credentials,
                                       Attempts& attempts) {
  for (const auto& [mechanism, iterations] : credentials) {
    AlterUserScramCredentialsRequest request{.deletions = {{user, std::to_underlying(mechanism)}}};
    Outcome<> deleted = co_await alter(cluster, user, std::move(request), attempts);
    // A try whose answer was lost may have deleted it.
    if (!deleted && deleted.error().kind() != Kind::not_found) co_return deleted;
  }
  co_await await_credentials(cluster, user, credentials, false, attempts);
  co_return Outcome<>();
}

}  // namespace millrace::client::admin
