#pragma once

#include "http/api/arguments.h"
#include "http/session.h"

// The console's calls, which console/src/api.ts describes. Each asks the brokers as the session's user.
namespace millrace::http::api {

using Answer = io::Task<Expected<json::Json>>;
using Handler = Answer(Session& session, const Arguments& arguments);

struct Call {
  std::string_view name;  // Under /api/.
  bool is_post;
  Handler* serve;
  bool is_heavy = false;  // It holds megabytes of records while it waits for brokers.
};

// Null if there is none.
const Call* find_call(std::string_view name);

// cluster.cpp
Handler describe_cluster, describe_traffic, describe_storage;
// topics.cpp
Handler describe_topic, describe_configs, find_offsets, create_topic, produce;
// scan.cpp
Handler scan;
// groups.cpp
Handler list_groups, describe_group, reset_group;
// explain.cpp
Handler explain_topic, explain_group;

}  // namespace millrace::http::api
