#pragma once

#include "client/cluster.h"
#include "config/security.h"

// SCRAM users, for the command line.
namespace millrace::client::admin {

// The iterations of each of a user's credentials.
using Credentials = std::map<config::Mechanism, int32_t>;
using Users = std::map<std::string, Credentials>;

io::Task<Outcome<Users>> list_users(Cluster& cluster, Attempts& attempts);
// Makes or replaces those credentials, one after another. Only a salted hash of the password is sent.
io::Task<Outcome<>> set_password(Cluster& cluster, std::string user, std::string password,
                                 Credentials credentials, Attempts& attempts);
io::Task<Outcome<>> delete_credentials(Cluster& cluster, std::string user, Credentials credentials,
                                       Attempts& attempts);

// `user 'ann'`, for messages.
std::string user_subject(std::string_view name);

}  // namespace millrace::client::admin
