#pragma once

#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/counters.h"
#include "base/ids.h"
#include "protocol/api_key.h"
#include "protocol/errors.h"

namespace millrace::broker {

struct Traffic {
  Flow in;   // From producers.
  Flow out;  // To consumers.

  Traffic& operator+=(const Traffic& other);
};

// The requests of one API that were answered.
struct ApiCounts {
  Histogram latency;
  int64_t request_bytes = 0;
  int64_t response_bytes = 0;
};

// What one loop has counted of its connections' requests. Only that loop touches it.
struct Counters {
  Counters();

  // A follower's fetch waits, and matters, differently from a consumer's.
  ApiCounts& follower_fetches() { return apis.back(); }
  // Keeps the topic's traffic in the total alone.
  void retire(const TopicId& topic);
  Traffic total() const;
  Counters& operator+=(const Counters& other);

  std::vector<ApiCounts> apis;  // As served_apis(), and one more.
  std::map<std::pair<protocol::ApiKey, protocol::ErrorCode>, int64_t> errors;
  std::unordered_map<TopicId, Traffic> topics;
  Traffic retired;
  int64_t bytes_to_followers = 0;
  int64_t throttled_requests = 0;
  int64_t throttled_ms = 0;
  int64_t connections = 0;  // Open now.
};

}  // namespace millrace::broker
