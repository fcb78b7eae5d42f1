#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "metadata/state.h"
#include "security/acl.h"
#include "security/quota.h"
#include "security/scram.h"

// The changes that make up the metadata log. Each states a decision, so replaying one decides nothing.
namespace millrace::metadata {

struct ClusterRecord {
  std::string id;
  int16_t level = kOldestLevel;

  bool operator==(const ClusterRecord&) const = default;
};

// Replaces any earlier registration of the broker.
struct BrokerRecord {
  Broker broker;

  bool operator==(const BrokerRecord&) const = default;
};

struct TopicRecord {
  TopicId id;
  std::string name;

  bool operator==(const TopicRecord&) const = default;
};

// The whole state of a partition that exists, or of the next one.
struct PartitionRecord {
  PartitionId id;
  Partition state;

  bool operator==(const PartitionRecord&) const = default;
};

struct TopicRemovalRecord {
  TopicId id;

  bool operator==(const TopicRemovalRecord&) const = default;
};

struct TopicConfigRecord {
  TopicId topic;
  std::string name;
  std::optional<std::string> value;  // None removes the setting.

  bool operator==(const TopicConfigRecord&) const = default;
};

struct BrokerConfigRecord {
  BrokerId broker;  // Not valid for the default of all brokers.
  std::string name;
  std::optional<std::string> value;

  bool operator==(const BrokerConfigRecord&) const = default;
};

// From kGroupConfigsLevel on.
struct GroupConfigRecord {
  std::string group;
  std::string name;
  std::optional<std::string> value;

  bool operator==(const GroupConfigRecord&) const = default;
};

// Gives a broker the ids from the previous `next` up to this one.
struct ProducerIdsRecord {
  BrokerId broker;
  BrokerEpoch broker_epoch;
  ProducerId next;

  bool operator==(const ProducerIdsRecord&) const = default;
};

// Raises both epochs of every partition that the broker leads. Its new process may have lost writes that
// were not synced, and must not put others at their offsets under the same leader epoch.
struct RestartRecord {
  BrokerId broker;

  bool operator==(const RestartRecord&) const = default;
};

// From kAccessLevel on, as are the next two.
struct AclRecord {
  security::Acl acl;
  bool removed = false;

  bool operator==(const AclRecord&) const = default;
};

// Each also says that the cluster has had a user. To say only that, a snapshot removes one with no name.
struct CredentialRecord {
  std::string user;
  config::Mechanism mechanism = config::Mechanism::scram_sha_256;
  std::optional<security::ScramCredential> credential;  // None removes it.

  bool operator==(const CredentialRecord&) const = default;
};

// Replaces all the entity's limits.
struct QuotaRecord {
  security::Quota quota;

  bool operator==(const QuotaRecord&) const = default;
};

// From kBalancingLevel on, as is the next. The broker must be registered.
struct DutyRecord {
  BrokerId broker;
  Duty duty = Duty::none;

  bool operator==(const DutyRecord&) const = default;
};

// Unregisters the broker, which must hold no replica. A BrokerRecord ends the retirement too.
struct RetirementRecord {
  BrokerId broker;
  std::optional<Retirement> retirement;  // None only forgets an earlier one.

  bool operator==(const RetirementRecord&) const = default;
};

// From kImportLevel on. Replaces the topic's state, and raises the producer ids to its ceiling.
struct ImportRecord {
  TopicId topic;
  Import state;

  bool operator==(const ImportRecord&) const = default;
};

using Record =
    std::variant<ClusterRecord, BrokerRecord, TopicRecord, PartitionRecord, TopicRemovalRecord,
                 TopicConfigRecord, BrokerConfigRecord, ProducerIdsRecord, RestartRecord, GroupConfigRecord,
                 AclRecord, CredentialRecord, QuotaRecord, DutyRecord, RetirementRecord, ImportRecord>;

// Appends to `out`.
void encode_records(std::span<const Record> records, Bytes& out);

// Consecutive records for the partitions of one topic are stored as a run, which takes kRunBytes and each
// one's packed size.
inline constexpr size_t kRunBytes = 28;
size_t packed_size(int32_t index, const Partition& partition);

// Errc::unsupported for a type, version or level from a newer Millrace; else Errc::corrupt_file.
Result<std::vector<Record>> decode_records(ByteView bytes);

}  // namespace millrace::metadata
