#include "sim/cluster/owners.h"

namespace millrace::sim {

void Owners::on_confirmed(int32_t member, const Partitions& partitions, io::Instant asked,
                          io::Instant until) {
  const io::Instant now = clock_.now();
  for (const int32_t partition : partitions) {
    if (!claims_[member].partitions.contains(partition)) handovers_[partition] = {member, asked, now};
    for (const auto& [other, claim] : claims_) {
      if (other != member && claim.partitions.contains(partition) && std::min(until, claim.until) > now)
        violations_.add("two-owners", "members {} and {} both have partition {}", other, member, partition);
    }
  }
  claims_[member] = {partitions, now, until};
}

void Owners::on_kept(int32_t member, const Partitions& partitions) {
  std::erase_if(claims_[member].partitions,
                [&](int32_t partition) { return !partitions.contains(partition); });
}

void Owners::on_commit_accepted(int32_t member, int32_t partition, io::Instant asked) {
  const Handover& last = handovers_[partition];
  if (last.member != member && last.asked > claims_[member].told && last.told < asked) {
    violations_.add("two-owners", "member {} committed partition {} after member {} got it", member,
                    partition, last.member);
  }
}

int32_t Owners::owned_partitions() const {
  Partitions owned;
  for (const auto& [member, claim] : claims_) {
    if (claim.until > clock_.now()) owned.insert(claim.partitions.begin(), claim.partitions.end());
  }
  return static_cast<int32_t>(owned.size());
}

}  // namespace millrace::sim
