#include "replication/upkeep/mender.h"

#include <fmt/ranges.h>

#include "base/log.h"
#include "replication/upkeep/while_held.h"

namespace millrace::replication {
namespace {

using storage::Damage;
using Outcome = DamageCase::Outcome;

constexpr io::Millis kTick{250};
constexpr size_t kRangesNamed = 4;

std::string describe(const std::vector<Damage>& damage) {
  std::string text = "offsets";
  for (size_t i = 0; i < std::min(damage.size(), kRangesNamed); ++i)
    text += fmt::format("{} {} to {}", i == 0 ? "" : ",", damage[i].from, damage[i].to - 1);
  if (damage.size() > kRangesNamed) text += fmt::format(" and {} more ranges", damage.size() - kRangesNamed);
  return text;
}

std::string describe(const std::set<BrokerId>& brokers) {
  return fmt::format("broker{} {}", brokers.size() == 1 ? "" : "s", fmt::join(brokers, ", "));
}

std::vector<Damage> given_up_in(std::vector<Damage> damage) {
  std::erase_if(damage, [](const Damage& each) { return !each.given_up; });
  return damage;
}

std::optional<DamageCase::Leading> leading_of(const metadata::Image& image, const Partition& partition) {
  const Leadership* leadership = partition.leadership();
  if (leadership == nullptr) return std::nullopt;
  DamageCase::Leading leading{partition.leader_epoch(), leadership->state().isr.size() > 1};
  for (const Leadership::Follower& follower : leadership->followers()) {
    if (!follower.end_offset.valid() || !image.is_live(follower.id)) continue;
    leading.follower_ends.push_back(follower.end_offset);
    if (leadership->in_isr(follower.id))
      leading.in_sync_end = std::min(leading.in_sync_end, follower.end_offset);
  }
  return leading;
}

bool has_replica_come(const metadata::Image& before, const metadata::Image& after, const PartitionId& id) {
  const metadata::Partition* then = state_in(before, id);
  const metadata::Partition* now = state_in(after, id);
  if (then == nullptr || now == nullptr) return false;
  return std::ranges::any_of(now->replicas, [&](BrokerId broker) {
    if (!after.is_live(broker)) return false;
    return !before.is_live(broker) || before.find_broker(broker)->epoch != after.find_broker(broker)->epoch ||
           std::ranges::count(then->replicas, broker) == 0;
  });
}

Outcome outcome_of(const Result<>& mended, const CopySearch& search) {
  if (!mended) return means_later(mended.error()) ? Outcome::later : Outcome::failed_here;
  return search.unheard().empty() ? Outcome::nobody_has_it : Outcome::some_unheard;
}

}  // namespace

void Mender::look_at(const PartitionId& id) {
  const DamageCase* damaged = refresh(id);
  if (damaged != nullptr && damaged->is_urgent()) review_soon();
}

void Mender::on_image(const metadata::Image& before) {
  for (auto& [id, damaged] : cases_) {
    if (has_replica_come(before, *holdings_.image, id)) damaged.on_replica_back();
  }
}

DamageCase* Mender::refresh(const PartitionId& id) {
  const PartitionPtr partition = holdings_.find(id);
  std::vector<Damage> damage = partition ? partition->log().damage() : std::vector<Damage>();
  if (damage.empty()) {
    if (cases_.erase(id) > 0) {
      alarms_.clear(id, UpkeepJob::mend);
      alarms_.end_rest(id, UpkeepJob::compaction);
    }
    return nullptr;
  }
  const auto [found, is_new] = cases_.try_emplace(id);
  const std::vector<Damage> news = found->second.on_damage(std::move(damage));
  // Further damage is named when it is patched, or in the alarm.
  if (is_new) log::warn("{} is damaged here: {} cannot be read", partition->name(), describe(news));
  return &found->second;
}

void Mender::review_soon() {
  timer_.start(io::Duration(0), [this] { review(); });
}

void Mender::review() {
  bool any_due = false;
  for (auto next = cases_.begin(); next != cases_.end();) {
    const PartitionId id = (next++)->first;
    DamageCase* damaged = refresh(id);
    if (damaged == nullptr) continue;
    Partition& partition = *holdings_.find(id);
    if (damaged->review(leading_of(*holdings_.image, partition), holdings_.runtime.clock.now())) {
      log::warn("{} asks for another leader, since it cannot mend {}", partition.name(),
                describe(damaged->damage()));
      partition.give_way();
    }
    any_due = any_due || is_due(id, *damaged);
  }
  if (!cases_.empty()) timer_.start(kTick, [this] { review(); });
  if (any_due && mending_.empty()) mending_.spawn(mend_all_due());
}

bool Mender::is_due(const PartitionId& id, const DamageCase& damaged) const {
  return damaged.next_try() <= holdings_.runtime.clock.now() &&
         (damaged.is_urgent() || !compactor_.is_working_on(id));
}

io::Task<> Mender::mend_all_due() {
  Peers peers;
  for (auto next = cases_.begin(); next != cases_.end();) {
    const PartitionId id = next->first;
    if (is_due(id, next->second)) co_await mend(id, peers);
    next = cases_.upper_bound(id);
  }
}

io::Task<> Mender::mend(PartitionId id, Peers& peers) {
  const io::Clock& clock = holdings_.runtime.clock;
  DamageCase* damaged = refresh(id);
  const PartitionPtr partition = holdings_.find(id);
  if (damaged == nullptr || partition->repairing()) co_return;
  const std::vector<Damage> before = damaged->damage();
  const Offset give_up_from = damaged->begin_try(partition->leader_epoch(), clock.now());
  const auto search = std::make_shared<CopySearch>(holdings_, peers, id);
  const Result<> mended =
      co_await while_held(holdings_, partition, partition->log().mend(search->source(), give_up_from));
  if (!holdings_.holds(partition)) co_return;

  if (mended) {
    report(*partition, before, *search);
  } else if (!means_later(mended.error())) {
    alarms_.raise(id, UpkeepJob::mend,
                  fmt::format("{}: {} could not be mended, which will be tried again: {}", partition->name(),
                              describe(before), mended.error().message));
  }
  damaged = refresh(id);
  if (damaged != nullptr) damaged->end_try(outcome_of(mended, *search), clock.now());
}

void Mender::report(Partition& partition, const std::vector<Damage>& before, const CopySearch& search) {
  const std::vector<Damage> left = partition.log().damage();
  if (!search.donors().empty() && left != before) {
    log::warn("{}: {} were patched from {}{}", partition.name(), describe(before), describe(search.donors()),
              left.empty() ? "; it is whole again" : ", in part");
  }
  if (const std::vector<Damage> lost = given_up_in(left); lost.size() > given_up_in(before).size()) {
    log::error(
        "{}: gave up {}, so that its followers can go on; the damaged bytes are set aside in its folder",
        partition.name(), describe(lost));
  }
  // What was found during the try has yet to be asked for.
  if (left.empty() || left != before) return;
  const std::string where =
      search.unheard().empty()
          ? "no replica has a good copy"
          : fmt::format("no replica that answers has a good copy ({} did not)", describe(search.unheard()));
  alarms_.raise(
      partition.id(), UpkeepJob::mend,
      fmt::format("{}: {} are damaged, and {}. Reading them fails{}; the rest can be read. They are "
                  "patched as soon as a replica has them. To do without them, see `millrace log repair`",
                  partition.name(), describe(left), where,
                  partition.config().compacts ? ", and compaction stops before them" : ""));
}

}  // namespace millrace::replication
