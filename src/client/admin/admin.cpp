#include <millrace/admin.h>

#include "client/admin/configs.h"
#include "client/admin/groups.h"
#include "client/admin/topics.h"
#include "client/engine.h"

namespace millrace {
namespace {

namespace admin = client::admin;

// Makes one of the admin calls, with the time that a call has.
template <typename T, typename Function, typename... Arguments>
io::Task<client::Outcome<T>> timed(client::Cluster& cluster, Function function, Arguments... arguments) {
  client::Attempts attempts(cluster.context());
  co_return co_await function(cluster, std::move(arguments)..., attempts);
}

}  // namespace

// Between calls an admin client keeps only what it knows of the cluster, so that is its core.
template <typename Form>
struct BasicAdmin<Form>::State {
  static constexpr bool kCreatesTopics = false;

  State(const Settings& settings, Form form)
      : engine(client::or_throw(client::ClientSettings::parse(settings)), std::move(form), kCreatesTopics) {}

  template <typename T, typename... Parameters, typename... Arguments>
  Returns<T> call(io::Task<client::Outcome<T>> (*function)(Parameters...), Arguments... arguments) {
    return engine.template run<T>(
        [function, ... arguments = std::move(arguments)](client::Cluster& cluster, io::Executor&) mutable {
          return timed<T>(cluster, function, std::move(arguments)...);
        });
  }

  client::Engine<client::Cluster, Form> engine;
};

template <typename Form>
BasicAdmin<Form>::BasicAdmin(const Settings& settings, Form form)
    : state_(std::make_unique<State>(settings, std::move(form))) {}

template <typename Form>
BasicAdmin<Form>::BasicAdmin(BasicAdmin&&) noexcept = default;

template <typename Form>
BasicAdmin<Form>::~BasicAdmin() = default;

template <typename Form>
auto BasicAdmin<Form>::describe_cluster() -> Returns<ClusterInfo> {
  return state_->call(admin::describe_cluster);
}

template <typename Form>
auto BasicAdmin<Form>::create_topic(const NewTopic& topic) -> Returns<void> {
  return state_->call(admin::create_topic, topic);
}

template <typename Form>
auto BasicAdmin<Form>::grow_topic(const std::string& name, int32_t partitions) -> Returns<void> {
  return state_->call(admin::grow_topic, name, partitions);
}

template <typename Form>
auto BasicAdmin<Form>::list_topics() -> Returns<std::vector<TopicInfo>> {
  return state_->call(admin::list_topics);
}

template <typename Form>
auto BasicAdmin<Form>::describe_topic(const std::string& name) -> Returns<TopicInfo> {
  return state_->call(admin::describe_topic, name);
}

template <typename Form>
auto BasicAdmin<Form>::delete_topic(const std::string& name) -> Returns<void> {
  return state_->call(admin::delete_topic, name);
}

template <typename Form>
auto BasicAdmin<Form>::offsets_at(const std::vector<TopicPartition>& partitions, int64_t time)
    -> Returns<Offsets> {
  return state_->call(admin::list_offsets, partitions, time);
}

template <typename Form>
auto BasicAdmin<Form>::delete_records(const Offsets& before) -> Returns<Offsets> {
  return state_->call(admin::delete_records, before);
}

template <typename Form>
auto BasicAdmin<Form>::describe_configs(Resource resource, const std::string& name)
    -> Returns<std::vector<Config>> {
  return state_->call(admin::describe_configs, resource, name);
}

template <typename Form>
auto BasicAdmin<Form>::alter_configs(Resource resource, const std::string& name,
                                     const admin::ConfigChanges& changes) -> Returns<void> {
  return state_->call(admin::alter_configs, resource, name, changes);
}

template <typename Form>
auto BasicAdmin<Form>::list_groups() -> Returns<std::vector<GroupInfo>> {
  return state_->call(admin::list_groups);
}

template <typename Form>
auto BasicAdmin<Form>::describe_group(const std::string& name) -> Returns<GroupInfo> {
  return state_->call(admin::describe_group, name);
}

template <typename Form>
auto BasicAdmin<Form>::delete_group(const std::string& name) -> Returns<void> {
  return state_->call(admin::delete_group, name);
}

template <typename Form>
auto BasicAdmin<Form>::group_offsets(const std::string& name) -> Returns<Offsets> {
  return state_->call(admin::group_offsets, name);
}

template <typename Form>
auto BasicAdmin<Form>::set_group_offsets(const std::string& name, const Offsets& offsets) -> Returns<void> {
  return state_->call(admin::set_group_offsets, name, offsets);
}

template <typename Form>
auto BasicAdmin<Form>::delete_group_offsets(const std::string& name,
                                            const std::vector<TopicPartition>& partitions) -> Returns<void> {
  return state_->call(admin::delete_group_offsets, name, partitions);
}

template class BasicAdmin<Blocking>;
template class BasicAdmin<Awaiting>;

}  // namespace millrace
