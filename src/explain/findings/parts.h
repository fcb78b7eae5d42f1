#pragma once

#include <fmt/format.h>

#include "config/text.h"
#include "explain/facts.h"
#include "explain/report.h"
#include "explain/words.h"

// The parts of a report. Each is defined in the file that its comment names.
namespace millrace::explain {

using config::in_quotes;
using Findings = std::vector<Finding>;

// rebalances.cpp
void find_rebalances(const GroupFacts& facts, Findings& findings);
bool is_rebalancing(const GroupInfo& group);

// lag.cpp
void find_lag(const GroupFacts& facts, Findings& findings);

// replicas.cpp
void find_replica_trouble(const TopicFacts& facts, Findings& findings);

// retention.cpp
void find_overdue_records(const TopicFacts& facts, Findings& findings);
// Why the partition begins where it does, which is not at 0.
Finding why_gone(const TopicFacts& facts, int32_t index);
// Why a record that is past retention.ms is still in the partition.
Finding why_overdue(const TopicFacts& facts, int32_t index, TimedOffset record);
std::string what_is_kept(const Cleanup& cleanup);
// "Run `millrace topic alter ...`"
std::string alter_command(const TopicFacts& facts, std::string_view setting);

// record.cpp
void find_record(const TopicFacts& facts, Findings& findings);

// transactions.cpp: a finding for each producer.
Findings blocking_transactions(const std::vector<OpenTransaction>& transactions, int64_t problem_from_ms);

// parts.cpp
// Without problems the summary is "`subject` is healthy: `health`."
Report conclude(const std::string& subject, const std::string& health, const Findings& findings,
                std::vector<std::string> unseen);
// "member 'a' (client 'b' on 10.0.0.1)", as far as the group still knows it.
std::string member_called(const GroupInfo& group, const std::string& id);

}  // namespace millrace::explain
