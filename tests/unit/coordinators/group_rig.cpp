#include "group_rig.h"

#include "metadata/image_builder.h"

namespace millrace::coordinators {
namespace {

metadata::Record new_partition(const PartitionId& id) {
  const BrokerId broker(1);
  return metadata::PartitionRecord{id,
                                   {{broker}, {broker}, broker, LeaderEpoch(0), metadata::PartitionEpoch(0)}};
}

}  // namespace

GroupRig::GroupRig(uint64_t seed) : world(seed) {
  create_topic("orders", 3);
  restart();
}

void GroupRig::restart() {
  groups = std::make_unique<GroupCoordinator>(settings, world, image);
  for (const Record& record : log) ASSERT_TRUE(groups->replay(record.key, record.value));
  run([&](Step& step) { groups->start(step); });
}

void GroupRig::finish(Step& step) {
  for (const Write& write : step.writes) {
    size_t size = 0;
    for (const Record& record : write) size += record.size();
    EXPECT_LE(size, max_write_bytes);
    log.insert(log.end(), write.begin(), write.end());
    write_ends.push_back(log.size());
  }
  notes.insert(notes.end(), step.notes.begin(), step.notes.end());
  for (io::Callback& answer : step.answers) answer();
}

void GroupRig::pass(io::Duration duration) {
  const io::Instant end = now_ + duration;
  while (groups->next_deadline().value_or(io::Instant::max()) <= end) {
    now_ = *groups->next_deadline();
    run([&](Step& step) { groups->expire(step); });
  }
  now_ = end;
}

void GroupRig::publish(const std::vector<metadata::Record>& changes) {
  image = std::make_shared<const metadata::Image>(metadata::apply_records(*image, changes).value());
  if (groups) run([&](Step& step) { groups->on_new_image(step); });
}

TopicId GroupRig::create_topic(const std::string& name, int32_t partitions) {
  const TopicId id = world.uuid();
  std::vector<metadata::Record> changes{metadata::TopicRecord{id, name}};
  for (int32_t index = 0; index < partitions; ++index) changes.push_back(new_partition({id, index}));
  publish(changes);
  return id;
}

void GroupRig::grow_topic(const std::string& name, int32_t partitions) {
  const metadata::Topic& topic = *image->find_topic(name);
  std::vector<metadata::Record> changes;
  for (auto index = static_cast<int32_t>(topic.partitions.size()); index < partitions; ++index) {
    changes.push_back(new_partition({topic.id, index}));
  }
  publish(changes);
}

void GroupRig::configure_group(const std::string& name, const std::string& value) {
  publish({metadata::ClusterRecord{"cluster", metadata::kGroupConfigsLevel},
           metadata::GroupConfigRecord{"g", name, value}});
}

void GroupRig::delete_topic(const std::string& name) {
  publish({metadata::TopicRemovalRecord{image->find_topic(name)->id}});
}

void GroupRig::send_join(Client& client) {
  protocol::JoinGroupRequest request{
      .group_id = client.group,
      .session_timeout_ms = static_cast<int32_t>(client.session_timeout.count()),
      .rebalance_timeout_ms = static_cast<int32_t>(client.rebalance_timeout.count()),
      .member_id = client.id,
      .group_instance_id = client.instance_id,
      .protocol_type = client.protocol_type};
  for (const std::string& name : client.protocols)
    request.protocols.push_back({name, bytes_of(client.subscription)});

  client.joined = {};
  JoinReply reply(
      [&client, inbox = client.joined.reply()](Outcome<protocol::JoinGroupResponse> outcome) mutable {
        if (!outcome) return;
        if (outcome->error_code == ErrorCode::none) client.generation = outcome->generation_id;
        client.id = outcome->member_id;
        inbox.send(std::move(*outcome));
      });
  run([&](Step& step) {
    groups->join(step, {client.version, client.name, "/10.0.0.1"}, request, std::move(reply));
  });
}

void GroupRig::join(Client& client) {
  send_join(client);
  if (client.joined.arrived() && client.joined->error_code == ErrorCode::member_id_required)
    send_join(client);
}

void GroupRig::sync(Client& client) {
  protocol::SyncGroupRequest request{client.group, client.generation, client.id, client.instance_id};
  if (client.joined.arrived() && !client.joined.refusal()) {
    for (const auto& member : client.joined->members) {
      request.assignments.push_back({member.member_id, bytes_of(member.member_id)});
    }
  }
  client.synced = {};
  run([&](Step& step) { groups->sync(step, request, client.synced.reply()); });
}

void GroupRig::stabilise(const std::vector<Client*>& clients) {
  for (Client* client : clients) join(*client);
  // Those who were answered before the last one arrived must join again.
  for (Client* client : clients) {
    if (client->joined.arrived() && state(client->group) == "PreparingRebalance") join(*client);
  }
  for (Client* client : clients) sync(*client);
  for (Client* client : clients) ASSERT_EQ(client->synced->error_code, ErrorCode::none) << client->name;
}

ErrorCode GroupRig::heartbeat(const Client& client) {
  return run([&](Step& step) {
    return groups->heartbeat(step, {client.group, client.generation, client.id, client.instance_id});
  });
}

ErrorCode GroupRig::leave(const Client& client) {
  return run([&](Step& step) { return groups->leave(step, 1, {client.group, client.id}).error_code; });
}

ErrorCode GroupRig::commit(const Client& client, const std::string& topic, int32_t partition, int64_t offset,
                           int16_t version) {
  protocol::OffsetCommitRequest request{client.group, client.generation, client.id, client.instance_id};
  request.topics.push_back({.name = topic, .partitions = {{partition, offset}}});
  return run([&](Step& step) { return groups->commit(step, version, request); })
      .topics[0]
      .partitions[0]
      .error_code;
}

int64_t GroupRig::committed(const std::string& topic, int32_t partition, const std::string& group) {
  const WantedTopics wanted({{.name = topic, .partition_indexes = {partition}}});
  return groups->fetch(9, group, wanted).at(0).partitions.at(0).committed_offset;
}

}  // namespace millrace::coordinators
