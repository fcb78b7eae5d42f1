#pragma once

#include <cstddef>
#include <cstdint>

#include "io/clock.h"

// Holds clients to their quotas. Call these only for a request that is_metered().
namespace millrace::broker {

struct Allowance;
struct Request;

// False while the cluster has no quota, and for other brokers.
bool is_metered(const Request& request);

// Each adds to what the client has used, and raises `request.throttle` to what it must now wait.
void charge_produced(Request& request, size_t bytes);
void charge_fetched(Request& request, size_t bytes);
void charge_time(Request& request, io::Duration spent);

// The most that one fetch may return: the quota's credit, or 0 while the client owes a wait, which is then in
// `request.throttle`. Otherwise each new connection would earn it another fetch.
int32_t most_to_fetch(Request& request);

}  // namespace millrace::broker
