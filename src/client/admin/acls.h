#pragma once

#include <set>

#include "client/cluster.h"
#include "security/acl.h"

// ACLs, for the command line.
namespace millrace::client::admin {

using Acls = std::set<security::Acl>;

io::Task<Outcome<Acls>> list_acls(Cluster& cluster, Attempts& attempts);
// If a broker refuses one, others may have been made or deleted all the same.
io::Task<Outcome<>> create_acls(Cluster& cluster, Acls acls, Attempts& attempts);
io::Task<Outcome<>> delete_acls(Cluster& cluster, Acls acls, Attempts& attempts);

}  // namespace millrace::client::admin
