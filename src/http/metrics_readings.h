#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/broker.h"
#include "broker/census.h"

namespace millrace::http {

// How many topics, and how many pairs of a group and a topic, have series of their own on one broker.
inline constexpr size_t kMostTopics = 1000;
inline constexpr size_t kMostSubscriptions = 2000;

// All that one scrape has found. It refers to nothing in the broker, which may be gone before it is written
// out.
struct Readings {
  struct Folder {
    std::string path;
    io::Space space;
    int64_t reserve = 0;
    bool failed = false;
    bool full = false;
  };

  struct Topic {
    std::string name;
    broker::Traffic traffic;
    int64_t bytes = 0;
  };

  BrokerId self;
  int64_t started_ms = 0;
  bool ready = false;
  size_t logs_wanted = 0;
  size_t logs_opened = 0;
  std::vector<Folder> folders;
  io::Duration disk_hung_for{};
  size_t request_memory = 0;
  size_t request_memory_limit = 0;
  broker::Events events;
  int64_t logins_refused = 0;
  int64_t denials = 0;
  int64_t connections_dropped = 0;

  // These are for a broker that is serving.
  metadata::ImagePtr image;
  bool is_controller = false;
  io::Duration controller_silence{};

  // These also need an answer from every loop: a sum that lacked one would look like a counter that was
  // reset.
  std::optional<broker::Census> census;
  std::vector<Topic> topics;
  size_t topics_left_out = 0;
  std::vector<broker::Lag> lags;
};

}  // namespace millrace::http
