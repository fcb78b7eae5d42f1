#pragma once

#include "migrate/session.h"
#include "protocol/steer_import.h"

// Asks the target about its imports, and steers them. Errors name the target.
namespace millrace::migrate {

// The protocol's numbers.
enum class Action : int8_t { describe, begin, raise, cut_over };
enum class ImportState : int8_t { none, importing, opened };

using Order = protocol::SteerImportRequest::Topic;
using Import = protocol::SteerImportResponse::Topic;

inline ImportState state_of(const Import& import) { return ImportState{import.state}; }
ClientError refusal_of(const Import& import);

// An answer for each order, which may hold an error that would come again.
io::Task<Outcome<std::vector<Import>>> steer(const Site& target, Action action, std::vector<Order> orders);
// By name.
io::Task<Outcome<std::map<std::string, Import>>> list_imports(const Site& target);
// Returns once the leader of every partition takes ordinary writes.
io::Task<Outcome<>> open_topics(const Site& target, const Pairs& pairs, int64_t highest_producer);

}  // namespace millrace::migrate
