#include "config/kraft.h"

#include "config/text.h"
#include "config/value.h"

namespace millrace::config {
namespace {

std::set<std::string> names_in(const Entry& entry) {
  std::set<std::string> names;
  for (const std::string_view name : split_list(entry.value)) names.insert(uppercase(name));
  return names;
}

std::unexpected<Error> refuse_cluster(const Entry& entry, std::string_view problem) {
  return refuse(
      entry,
      "{}, but Millrace cannot join a KRaft cluster; remove process.roles and controller.quorum.*, and "
      "set zookeeper.connect for a cluster or nothing for a single node",
      problem);
}

}  // namespace

Result<> check_single_node(const Entries& entries, BrokerId node) {
  const Entry* roles = find_entry(entries, "process.roles");
  if (roles != nullptr && names_in(*roles) != std::set<std::string>{"BROKER", "CONTROLLER"}) {
    return refuse_cluster(*roles,
                          fmt::format("process.roles is {}, not broker,controller", in_quotes(roles->value)));
  }
  for (const char* name : {"controller.quorum.voters", "controller.quorum.bootstrap.servers"}) {
    const Entry* quorum = find_entry(entries, name);
    const size_t nodes = quorum == nullptr ? 0 : split_list(quorum->value).size();
    if (nodes > 1) return refuse_cluster(*quorum, fmt::format("{} lists {} nodes", name, nodes));
  }
  if (const Entry* voters = find_entry(entries, "controller.quorum.voters")) {
    const auto voter = parse_integer(std::string_view(voters->value).substr(0, voters->value.find('@')));
    if (!voter) {
      return refuse(*voters, "controller.quorum.voters must be id@host:port, not {}",
                    in_quotes(voters->value));
    }
    if (*voter != node.value) {
      return refuse_cluster(
          *voters, fmt::format("controller.quorum.voters names node {} while this is node {}", *voter, node));
    }
  }
  return {};
}

std::set<std::string> controller_listener_names(const Entries& entries) {
  const Entry* names = find_entry(entries, "controller.listener.names");
  return names == nullptr ? std::set<std::string>() : names_in(*names);
}

}  // namespace millrace::config
