#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <string>

#include "client/cluster.h"
#include "client/consumer/feeds.h"

namespace millrace::client {

// What the parts of a consumer share. One loop, except where noted.
struct Desk {
  Desk(const Context& context, ConsumerOptions given)
      : context(context), options(std::move(given)), cluster(context, options.creates_topics) {}

  const Context& context;
  const ConsumerOptions options;
  Cluster cluster;
  Feeds feeds{options.reading};
  // Notified when the feeds have changed, or there is something else for a poll to do.
  io::Signal changed;

  std::set<std::string> subscription;
  // As of the last join. It outlasts the membership, so that brokers refuse what is done in its name.
  GroupMembership identity{.group = options.group};
  // The group has taken the partitions away, and the program has yet to hear of it.
  bool is_lost = false;
  // Why the member is leaving, if not by the program's wish. Brokers keep it for `millrace explain`.
  std::optional<std::string> reason_to_leave;
  // Notified when there may be something for the group's member to do.
  io::Signal group_changed;

  // Any thread. While it is set, a poll must come to the loop before it takes records.
  std::atomic<bool> needs_poll = true;
  // For the next poll to throw.
  std::optional<ClientError> problem;

  bool is_subscribed() const { return !subscription.empty(); }
  Coordinator coordinator() const { return {Coordinator::Of::group, options.group}; }

  void call_for_poll() {
    needs_poll = true;
    changed.notify();
  }

  void report(ClientError error) {
    if (!problem) problem = std::move(error);
    call_for_poll();
  }
};

}  // namespace millrace::client
