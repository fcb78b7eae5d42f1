#pragma once

#include <chrono>
#include <functional>
#include <string>

#include <gtest/gtest.h>
#include <millrace/common.h>

// For tests of the library against three real brokers, which the process that runs them owns.
namespace millrace::testing {

// `extra`, with the brokers' addresses.
Settings settings(Settings extra = {});

// A name that no other test uses, for a topic, a group or a transactional id.
std::string new_name();
// A new topic with three replicas, all in sync.
std::string new_topic(int partitions = 1);

int leader_of(const std::string& topic, int partition = 0);
// These take 1, 2 or 3. Whatever a test leaves down is started again after it.
void kill_broker(int broker);
void start_broker(int broker);
void pause_broker(int broker);
void resume_broker(int broker);

// Calls `step`, which should itself wait for something, until it returns true. Throws after a minute.
void until(const std::function<bool()>& step);

// The kind of error that `call` throws, if it does.
template <typename Call>
std::optional<ClientError::Kind> kind_thrown_by(Call call) {
  try {
    call();
  } catch (const ClientError& error) {
    return error.kind();
  }
  return std::nullopt;
}

}  // namespace millrace::testing
