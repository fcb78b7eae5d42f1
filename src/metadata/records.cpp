#include "metadata/records.h"

#include <utility>

#include "metadata/access_records.h"
#include "metadata/packed_partition.h"
#include "protocol/metadata_records.h"

namespace millrace::metadata {
namespace {

// Stored for good: a number is never changed or used again.
enum class Type : int16_t {
  cluster = 0,
  broker = 1,
  topic = 2,
  partitions = 3,
  topic_removal = 4,
  topic_config = 5,
  broker_config = 6,
  producer_ids = 7,
  restart = 8,
  group_config = 9,
  acl = 10,
  credential = 11,
  quota = 12,
  duty = 13,
  retirement = 14,
  topic_import = 15,
};

constexpr int16_t kRecordVersion = 0;
constexpr size_t kHeaderSize = sizeof(int16_t) + sizeof(int16_t) + sizeof(uint32_t);

class Encoder {
 public:
  explicit Encoder(Bytes& out) : out_(out) {}

  void operator()(const ClusterRecord& record) {
    put(Type::cluster, protocol::ClusterRecord{record.id, record.level});
  }

  void operator()(const BrokerRecord& record) {
    const Broker& broker = record.broker;
    protocol::BrokerRecord stored{.broker_id = broker.id.value,
                                  .broker_epoch = broker.epoch.value,
                                  .incarnation = broker.incarnation,
                                  .rack = broker.rack,
                                  .oldest_level = broker.oldest_level,
                                  .newest_level = broker.newest_level,
                                  .fenced = broker.fenced,
                                  .stopping = broker.stopping,
                                  .data_folder = broker.data_folder};
    for (const Endpoint& endpoint : broker.endpoints) {
      stored.endpoints.push_back(
          {endpoint.listener, endpoint.host, endpoint.port, endpoint.security_protocol});
    }
    put(Type::broker, stored);
  }

  void operator()(const TopicRecord& record) {
    put(Type::topic, protocol::TopicRecord{record.id, record.name});
  }

  void operator()(const PartitionRecord& record) {
    if (record.id.topic != run_.topic_id) end_run();
    run_.topic_id = record.id.topic;
    pack_partition(record.id.index, record.state, run_.packed);
  }

  void operator()(const TopicRemovalRecord& record) {
    put(Type::topic_removal, protocol::TopicRemovalRecord{record.id});
  }

  void operator()(const TopicConfigRecord& record) {
    put(Type::topic_config, protocol::TopicConfigRecord{record.topic, record.name, record.value});
  }

  void operator()(const BrokerConfigRecord& record) {
    put(Type::broker_config, protocol::BrokerConfigRecord{record.broker.value, record.name, record.value});
  }

  void operator()(const ProducerIdsRecord& record) {
    put(Type::producer_ids,
        protocol::ProducerIdsRecord{record.broker.value, record.broker_epoch.value, record.next.value});
  }

  void operator()(const RestartRecord& record) {
    put(Type::restart, protocol::RestartRecord{record.broker.value});
  }

  void operator()(const GroupConfigRecord& record) {
    put(Type::group_config, protocol::GroupConfigRecord{record.group, record.name, record.value});
  }

  void operator()(const AclRecord& record) { put(Type::acl, to_stored(record)); }
  void operator()(const CredentialRecord& record) { put(Type::credential, to_stored(record)); }
  void operator()(const QuotaRecord& record) { put(Type::quota, to_stored(record)); }

  void operator()(const DutyRecord& record) {
    put(Type::duty, protocol::DutyRecord{record.broker.value, std::to_underlying(record.duty)});
  }

  void operator()(const RetirementRecord& record) {
    protocol::RetirementRecord stored{record.broker.value};
    if (record.retirement)
      stored.retirement = {record.retirement->epoch.value, record.retirement->data_folder};
    put(Type::retirement, stored);
  }

  void operator()(const ImportRecord& record) {
    const Import& state = record.state;
    put(Type::topic_import,
        protocol::ImportRecord{record.topic, state.source, state.compacts, state.producer_ceiling.value,
                               state.shared_producers_below.value, state.own_epoch.value, state.partitions});
  }

  void end_run() {
    if (run_.packed.empty()) return;
    write(Type::partitions, run_);
    run_.packed.clear();
  }

 private:
  template <typename Stored>
  void put(Type type, const Stored& stored) {
    end_run();
    write(type, stored);
  }

  template <typename Stored>
  void write(Type type, const Stored& stored) {
    const Bytes body = protocol::to_bytes(stored, kRecordVersion);
    append_big_endian(out_, std::to_underlying(type));
    append_big_endian(out_, kRecordVersion);
    append_big_endian(out_, static_cast<uint32_t>(body.size()));
    out_.insert(out_.end(), body.begin(), body.end());
  }

  Bytes& out_;
  protocol::PartitionsRecord run_;
};

using metadata::loaded;

Record loaded(const protocol::ClusterRecord& stored) {
  return ClusterRecord{stored.cluster_id, stored.level};
}

Record loaded(const protocol::BrokerRecord& stored) {
  Broker broker{.id = BrokerId(stored.broker_id),
                .epoch = BrokerEpoch(stored.broker_epoch),
                .incarnation = stored.incarnation,
                .rack = stored.rack,
                .oldest_level = stored.oldest_level,
                .newest_level = stored.newest_level,
                .fenced = stored.fenced,
                .stopping = stored.stopping,
                .data_folder = stored.data_folder};
  for (const auto& endpoint : stored.endpoints) {
    broker.endpoints.push_back({endpoint.listener, endpoint.host, endpoint.port, endpoint.security_protocol});
  }
  return BrokerRecord{std::move(broker)};
}

Record loaded(const protocol::TopicRecord& stored) { return TopicRecord{stored.topic_id, stored.name}; }

Record loaded(const protocol::TopicRemovalRecord& stored) { return TopicRemovalRecord{stored.topic_id}; }

Record loaded(const protocol::TopicConfigRecord& stored) {
  return TopicConfigRecord{stored.topic_id, stored.name, stored.value};
}

Record loaded(const protocol::BrokerConfigRecord& stored) {
  return BrokerConfigRecord{BrokerId(stored.broker_id), stored.name, stored.value};
}

Record loaded(const protocol::GroupConfigRecord& stored) {
  return GroupConfigRecord{stored.group_id, stored.name, stored.value};
}

Record loaded(const protocol::ProducerIdsRecord& stored) {
  return ProducerIdsRecord{BrokerId(stored.broker_id), BrokerEpoch(stored.broker_epoch),
                           ProducerId(stored.next_producer_id)};
}

Record loaded(const protocol::RestartRecord& stored) { return RestartRecord{BrokerId(stored.broker_id)}; }

Result<Record> loaded(const protocol::DutyRecord& stored) {
  if (stored.duty < 0 || stored.duty > std::to_underlying(Duty::draining))
    return fail(Errc::corrupt_file, "a DutyRecord has the unknown duty {}", stored.duty);
  return DutyRecord{BrokerId(stored.broker_id), static_cast<Duty>(stored.duty)};
}

Record loaded(const protocol::RetirementRecord& stored) {
  RetirementRecord record{BrokerId(stored.broker_id), std::nullopt};
  if (stored.retirement)
    record.retirement = {BrokerEpoch(stored.retirement->broker_epoch), stored.retirement->data_folder};
  return record;
}

Record loaded(const protocol::ImportRecord& stored) {
  return ImportRecord{stored.topic_id,
                      {.source = stored.source,
                       .compacts = stored.compacts,
                       .producer_ceiling = ProducerId(stored.producer_ceiling),
                       .shared_producers_below = ProducerId(stored.shared_producers_below),
                       .own_epoch = LeaderEpoch(stored.own_epoch),
                       .partitions = stored.partitions}};
}

Result<> append_loaded(const protocol::PartitionsRecord& stored, std::vector<Record>& out) {
  return unpack_partitions(stored.topic_id, stored.packed, out);
}

Result<> append_loaded(const auto& stored, std::vector<Record>& out) {
  MILLRACE_TRY_VALUE(record, Result<Record>(loaded(stored)));
  out.push_back(std::move(record));
  return {};
}

template <typename Stored>
Result<> load(int16_t version, ByteView body, std::vector<Record>& out) {
  if (version > Stored::kMaxVersion) {
    return fail(Errc::unsupported, "version {} of {} was written by a newer Millrace: run that one", version,
                Stored::kName);
  }
  protocol::Reader reader(body);
  Stored stored;
  protocol::decode(reader, stored, version);
  if (!reader.ok() || reader.remaining() > 0)
    return fail(Errc::corrupt_file, "a {} is malformed", Stored::kName);
  return append_loaded(stored, out);
}

Result<> load(Type type, int16_t version, ByteView body, std::vector<Record>& out) {
  switch (type) {
    case Type::cluster:
      return load<protocol::ClusterRecord>(version, body, out);
    case Type::broker:
      return load<protocol::BrokerRecord>(version, body, out);
    case Type::topic:
      return load<protocol::TopicRecord>(version, body, out);
    case Type::partitions:
      return load<protocol::PartitionsRecord>(version, body, out);
    case Type::topic_removal:
      return load<protocol::TopicRemovalRecord>(version, body, out);
    case Type::topic_config:
      return load<protocol::TopicConfigRecord>(version, body, out);
    case Type::broker_config:
      return load<protocol::BrokerConfigRecord>(version, body, out);
    case Type::producer_ids:
      return load<protocol::ProducerIdsRecord>(version, body, out);
    case Type::group_config:
      return load<protocol::GroupConfigRecord>(version, body, out);
    case Type::restart:
      return load<protocol::RestartRecord>(version, body, out);
    case Type::acl:
      return load<protocol::AclRecord>(version, body, out);
    case Type::credential:
      return load<protocol::CredentialRecord>(version, body, out);
    case Type::quota:
      return load<protocol::QuotaRecord>(version, body, out);
    case Type::duty:
      return load<protocol::DutyRecord>(version, body, out);
    case Type::retirement:
      return load<protocol::RetirementRecord>(version, body, out);
    case Type::topic_import:
      return load<protocol::ImportRecord>(version, body, out);
  }
  return fail(Errc::unsupported, "record type {} was written by a newer Millrace: run that one",
              std::to_underlying(type));
}

}  // namespace

void encode_records(std::span<const Record> records, Bytes& out) {
  Encoder encoder(out);
  for (const Record& record : records) std::visit(encoder, record);
  encoder.end_run();
}

Result<std::vector<Record>> decode_records(ByteView bytes) {
  std::vector<Record> records;
  while (!bytes.empty()) {
    if (bytes.size() < kHeaderSize) return fail(Errc::corrupt_file, "a record's header is cut short");
    const auto type = static_cast<Type>(load_big_endian<int16_t>(bytes.data()));
    const auto version = load_big_endian<int16_t>(bytes.data() + 2);
    const size_t size = load_big_endian<uint32_t>(bytes.data() + 4);
    if (size > bytes.size() - kHeaderSize) return fail(Errc::corrupt_file, "a record is cut short");
    MILLRACE_TRY(load(type, version, bytes.subspan(kHeaderSize, size), records));
    bytes = bytes.subspan(kHeaderSize + size);
  }
  return records;
}

}  // namespace millrace::metadata
