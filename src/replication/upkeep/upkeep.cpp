#include "replication/upkeep/upkeep.h"

#include "replication/upkeep/mender.h"
#include "replication/upkeep/scrubber.h"
#include "replication/upkeep/trimmer.h"

namespace millrace::replication {

struct Upkeep::Jobs {
  Jobs(io::Runtime& runtime, const config::BrokerConfig& config, size_t loop_index)
      : holdings{runtime, config}, alarms(runtime.clock), scrubber(holdings, alarms, loop_index) {}

  Holdings holdings;
  Alarms alarms;
  Scrubber scrubber;
  Compactor compactor{holdings, alarms};
  Trimmer trimmer{holdings, alarms};
  Mender mender{holdings, alarms, compactor};
};

Upkeep::Upkeep(io::Runtime& runtime, const config::BrokerConfig& config, size_t loop_index)
    : jobs_(std::make_unique<Jobs>(runtime, config, loop_index)) {}

Upkeep::~Upkeep() = default;

void Upkeep::set_image(metadata::ImagePtr image) {
  if (!jobs_) return;
  const metadata::ImagePtr before = std::exchange(jobs_->holdings.image, std::move(image));
  jobs_->mender.on_image(*before);
}

void Upkeep::update(const std::shared_ptr<Partition>& partition) {
  if (!jobs_) return;
  const bool is_new = std::exchange(jobs_->holdings.partitions[partition->id()], partition) != partition;
  jobs_->compactor.update(*partition);
  if (is_new) jobs_->mender.look_at(partition->id());  // Recovery may have found damage.
}

void Upkeep::remove(const PartitionId& id) {
  if (!jobs_) return;
  jobs_->holdings.partitions.erase(id);
  jobs_->compactor.forget(id);
  jobs_->mender.forget(id);
  jobs_->alarms.clear_all(id);
}

void Upkeep::start() {
  if (!jobs_) return;
  jobs_->scrubber.start();
  jobs_->trimmer.start();
}

void Upkeep::on_trouble(const PartitionId& id) {
  if (jobs_) jobs_->mender.look_at(id);
}

void Upkeep::on_write() {
  if (jobs_) ++*jobs_->holdings.writes;
}

void Upkeep::stop() { jobs_.reset(); }

std::vector<Alarm> Upkeep::alarms() const { return jobs_ ? jobs_->alarms.all() : std::vector<Alarm>(); }

}  // namespace millrace::replication
