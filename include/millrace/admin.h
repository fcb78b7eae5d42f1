#pragma once

#include <memory>
#include <vector>

#include <millrace/common.h>

namespace millrace {

struct ClusterInfo {
  struct Broker {
    int32_t id = -1;
    std::string host;
    int32_t port = 0;
    std::optional<std::string> rack;
  };

  std::string id;
  int32_t controller = -1;  // Kafka names any live broker here.
  std::vector<Broker> brokers;
};

struct NewTopic {
  std::string name;
  std::optional<int32_t> partitions = std::nullopt;  // The broker's default, if left out.
  std::optional<int16_t> replicas = std::nullopt;
  Settings configs = {};
};

struct TopicInfo {
  struct Partition {
    int32_t leader = -1;  // -1 while it has none.
    int32_t leader_epoch = -1;
    std::vector<int32_t> replicas;
    std::vector<int32_t> in_sync;
    std::vector<int32_t> offline;
  };

  std::string name;
  std::string id;
  bool internal = false;
  std::vector<Partition> partitions;  // By number.
};

// What a config belongs to. A broker's name is its id, or empty for the default of all brokers.
enum class Resource { topic, broker, group };

struct Config {
  std::string name;
  std::optional<std::string> value;  // Nothing for a secret.
  bool overridden = false;           // Set on this resource, not inherited.
  bool read_only = false;
};

struct GroupInfo {
  struct Member {
    std::string id;
    std::optional<std::string> instance_id;
    std::string client_id;
    std::string host;
    std::vector<TopicPartition> partitions;
  };

  std::string name;
  std::string state;     // As Kafka spells it, such as "Stable" or "Empty".
  std::string protocol;  // "classic" or "consumer".
  int32_t coordinator = -1;
  // Only describe_group() fills these.
  std::string assignor;
  std::vector<Member> members;
};

// Any thread. Lists are sorted by name or id. A change to a topic or a config returns once every broker shows
// it, but waits only two seconds for one that lags.
template <typename Form>
class BasicAdmin {
  template <typename T>
  using Returns = typename Form::template Returns<T>;

 public:
  explicit BasicAdmin(const Settings& settings, Form form = {});
  BasicAdmin(BasicAdmin&&) noexcept;
  ~BasicAdmin();

  Returns<ClusterInfo> describe_cluster();

  // These two return once every partition has a leader. If a broker dies before it answers, the second try
  // may be refused because the first worked.
  Returns<void> create_topic(const NewTopic& topic);
  Returns<void> grow_topic(const std::string& name, int32_t partitions);
  Returns<std::vector<TopicInfo>> list_topics();
  Returns<TopicInfo> describe_topic(const std::string& name);
  Returns<void> delete_topic(const std::string& name);
  // The first offset at or after `time`, or the end if there is none. Also takes kBeginning and kEnd.
  Returns<Offsets> offsets_at(const std::vector<TopicPartition>& partitions, int64_t time);
  // Deletes the records before these offsets, and gives the new beginnings. Also takes kEnd.
  Returns<Offsets> delete_records(const Offsets& before);

  Returns<std::vector<Config>> describe_configs(Resource resource, const std::string& name);
  // A config without a value goes back to what it inherits. Those not named stay.
  Returns<void> alter_configs(Resource resource, const std::string& name,
                              const std::map<std::string, std::optional<std::string>>& changes);

  Returns<std::vector<GroupInfo>> list_groups();
  Returns<GroupInfo> describe_group(const std::string& name);
  Returns<void> delete_group(const std::string& name);
  // None for a group that does not exist.
  Returns<Offsets> group_offsets(const std::string& name);
  // The group must have no members. It is made if it does not exist.
  Returns<void> set_group_offsets(const std::string& name, const Offsets& offsets);
  Returns<void> delete_group_offsets(const std::string& name, const std::vector<TopicPartition>& partitions);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

using Admin = BasicAdmin<Blocking>;

}  // namespace millrace
