#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/ids.h"
#include "protocol/errors.h"

// What handlers count, on their request's loop.
namespace millrace::broker {

struct Request;

// For a reply that carries an error.
void count_error(Request& request, protocol::ErrorCode error);

// These are for one partition each.
void count_produced(Request& request, const TopicId& topic, size_t bytes, int64_t records);
// `name` is used if `topic` is not valid.
void count_fetched(Request& request, const TopicId& topic, std::string_view name, size_t bytes,
                   int64_t records);

}  // namespace millrace::broker
