#pragma once

#include "client/cluster.h"

// Client quotas, for the command line. They are kept by name, since Kafka has more kinds than Millrace.
namespace millrace::client::admin {

// A name for each type, such as "user" and "client-id". Nothing stands for the default.
using QuotaEntity = std::map<std::string, std::optional<std::string>>;
using Quotas = std::map<QuotaEntity, std::map<std::string, double>>;
// By key, such as "producer_byte_rate". Nothing removes the limit.
using QuotaChanges = std::map<std::string, std::optional<double>>;

io::Task<Outcome<Quotas>> list_quotas(Cluster& cluster, Attempts& attempts);
io::Task<Outcome<>> alter_quota(Cluster& cluster, QuotaEntity entity, QuotaChanges changes,
                                Attempts& attempts);

// `user 'ann' with the default client id`, for messages.
std::string quota_subject(const QuotaEntity& entity);

}  // namespace millrace::client::admin
