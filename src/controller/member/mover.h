#pragma once

#include <functional>
#include <map>
#include <memory>

#include "controller/member/context.h"
#include "controller/moves.h"

namespace millrace::controller {

// Carries out the brokers' duties during one term of a cluster's controller. All that must outlast the term
// is in the metadata: a successor plans afresh from there. On the control loop.
class Mover {
 public:
  // The entry that a broker last said it serves.
  using Applied = std::function<metadata::LogIndex(BrokerId)>;

  Mover(const Context& context, Applied applied);

 private:
  // What a plan was made for. It holds while neither changes.
  struct Premises {
    metadata::Image::Duties duties;
    Replicas brokers;

    static Premises of(const metadata::Image& image);
    bool operator==(const Premises&) const = default;
  };

  struct Plan {
    Premises premises;
    metadata::LogIndex made_in;
    bool is_empty = false;
    Moves moves{};
  };

  struct Uptime {
    metadata::BrokerEpoch epoch;
    io::Instant since;
  };

  io::Task<> run();
  io::Task<> step();
  Replicas unready_newcomers();
  bool needs_plan() const;
  io::Task<> make_plan();
  io::Task<> begin_some(Replicas unready);
  io::Task<> finish_drains();
  template <typename Finish>
  io::Task<> conclude(bool moves_leaders, Finish finish);

  const Context& context_;
  const Applied applied_;
  std::shared_ptr<Plan> plan_;  // Shared with decisions that are waiting.
  io::Instant last_progress_;
  std::map<BrokerId, Uptime> uptimes_;
  std::map<BrokerId, metadata::LogIndex> emptied_in_;
  io::Scope scope_;
};

}  // namespace millrace::controller
