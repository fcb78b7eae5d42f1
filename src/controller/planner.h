#pragma once

#include <cstddef>
#include <vector>

#include "controller/broker_list.h"

namespace millrace::controller {

// Who holds what, and what may change. It has nothing that changes by the second, such as who leads.
struct Layout {
  struct Broker {
    BrokerId id;
    size_t rack = 0;
    bool receives = false;  // It takes replicas from brokers that have more.
    bool leaves = false;    // It gives up all that it has.
    bool shunned = false;   // It gets a replica only if no other can.
  };

  struct Partition {
    size_t topic = 0;  // A topic's partitions are adjacent.
    Replicas replicas;
    size_t copies = 0;    // How many replicas it should have.
    bool pinned = false;  // It counts, but stays as it is.
    Replicas lagging{};   // The first to go, if it has too many.
  };

  std::vector<Broker> brokers;
  std::vector<Partition> partitions;
  bool mends_racks = false;  // Whether to move a replica only because its partition's racks are uneven.
  bool evens_leaders = true;
};

// The replicas that each partition should have; the same layout gives the same answer.
//
// A replica that has to be placed goes wherever it evens the counts. Any other moves only to a broker that
// receives, and only if that evens them. No choice puts a partition into a fuller rack than it has to, and
// each broker gives up its topics in proportion. Then the preferred leaders are evened, among the partitions
// that have a placed replica or one on a receiver. At worst it takes time in proportion to replicas times
// brokers.
std::vector<Replicas> plan_layout(const Layout& layout);

}  // namespace millrace::controller
