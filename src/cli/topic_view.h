#pragma once

#include <string>

#include <millrace/admin.h>

// The commands that only look at topics. Each gives its exit status.
namespace millrace::cli {

int list_topics(Admin& admin, bool internal, bool json);
int describe_topic(Admin& admin, const std::string& name, bool all_configs, bool json);

// How many partitions are in trouble. Each counts under one heading.
struct Health {
  int64_t under_replicated = 0;
  int64_t without_leader = 0;

  void add(const TopicInfo& topic);
  bool is_good() const { return under_replicated == 0 && without_leader == 0; }
  // "ok", or what is wrong.
  std::string text() const;
};

}  // namespace millrace::cli
