#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/broker_config.h"
#include "controller/member/signal.h"
#include "io/runtime.h"
#include "metadata/view.h"
#include "replication/data_folders.h"

namespace millrace::broker {

// What a cluster member's data folder holds beside its logs: an id, a copy of the metadata, and the mark
// of a clean stop. On the control loop.
class MemberFolder {
 public:
  struct Contents {
    Uuid id;
    metadata::View cached;
    // The registration under which every log was closed with nothing lost, if they are all still there.
    metadata::BrokerEpoch clean_epoch;
    std::vector<PartitionId> vanished{};  // Sorted. Replicas that it held, and that are in no data folder.
  };

  MemberFolder(io::Runtime& runtime, const config::BrokerConfig& config)
      : runtime_(runtime), config_(config) {}

  // Blocks. Gives a new folder its id.
  Result<Contents> open(const replication::DataFolders* folders = nullptr);

  // Before any log is opened: removes the mark, and makes the folder a member's for good.
  io::Task<Result<>> begin(metadata::View first);
  // Has the copy brought up to date soon.
  void keep(metadata::View view);
  // After every log is closed. The mark is written last, and only for a valid epoch.
  io::Task<Result<>> close(metadata::BrokerEpoch clean_epoch, std::map<PartitionId, Offset> log_ends = {});

 private:
  struct Mark {
    metadata::BrokerEpoch epoch;
    std::map<PartitionId, Offset> log_ends;
  };

  std::string path(std::string_view name) const;
  Result<Uuid> read_or_make_id();
  Mark read_mark();
  void check_replicas(const replication::DataFolders& folders, Contents& contents);
  io::Future<Result<>> save();
  io::Task<> save_while_behind();

  io::Runtime& runtime_;
  const config::BrokerConfig& config_;
  metadata::View newest_;
  metadata::Position saved_;
  bool closing_ = false;
  controller::Signal wake_;
  io::Scope saving_;
};

}  // namespace millrace::broker
