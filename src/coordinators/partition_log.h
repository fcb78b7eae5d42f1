#pragma once

#include <memory>

#include "coordinators/state_log.h"
#include "io/loop.h"

namespace millrace::replication {
class Partition;
}

namespace millrace::coordinators {

// A led partition as a shard's log. Appends use acks=-1, and fail if that takes longer than `timeout`.
std::unique_ptr<StateLog> partition_log(std::shared_ptr<replication::Partition> partition, io::Executor& pool,
                                        io::Millis timeout);

}  // namespace millrace::coordinators
