#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cluster.h"

// Copies topics from one cluster into a Millrace cluster, at their original offsets. All that it must
// remember is kept by the target, so it may be stopped at any moment. One loop.
namespace millrace::migrate {

enum class Mode {
  follow,       // Until every topic has been opened.
  once,         // As far as the source had come at the start.
  verify,       // Changes nothing.
  cut_over,     // Copies the rest, verifies and opens.
  source_lost,  // Opens the copy as it is.
};

struct Options {
  Mode mode = Mode::follow;
  bool dry_run = false;
  std::vector<std::string> topics;  // Patterns for whole names. None: every topic.
  std::vector<std::string> excluded;
  std::optional<int16_t> replicas;
  Settings configs;  // For every copy, over the source's.
  bool copies_acls = true;
  bool standby = false;  // Copies are compacted before they are opened.
  bool verifies = true;
  io::Millis first_contact{5000};
  io::Millis refresh{5000};
  io::Millis quiet{5000};
  io::Millis timeout{120'000};
};

struct Status {
  enum class Phase { starting, copying, waiting, verifying, opening };

  Phase phase = Phase::starting;
  int64_t topics = 0;
  int64_t partitions = 0;
  int64_t stopped = 0;            // Topics that cannot be copied.
  std::optional<int64_t> behind;  // In offsets, once both ends of every partition are known.
  int64_t records = 0;            // This and the next are what this run has copied.
  int64_t bytes = 0;
  int64_t groups = 0;
  int64_t verified = 0;  // Partitions.
  std::string obstacle;  // What it waits for, or what has just failed and is tried again.

  bool operator==(const Status&) const = default;
};

// What a dry run would do with a topic.
struct Intent {
  std::string topic;
  int32_t partitions = 0;
  std::string_view action;  // "create", "continue", "open" or "none".
  int64_t behind = 0;
};

// How a partition and its copy compare in the offsets [from, to).
struct Verdict {
  TopicPartition partition;
  int64_t from = 0;
  int64_t to = 0;
  int64_t beyond = 0;  // The source's offsets from `to` on: not copied yet, or in an open transaction.
  int64_t records = 0;
  uint32_t checksum = 0;
  std::string difference;  // Empty if there is none.
};

struct Summary {
  Status status;
  int64_t opened = 0;     // Topics.
  int64_t differing = 0;  // Partitions.
};

// Is called on the loop, and must not block it.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void note(std::string text) = 0;
  // A topic or a group cannot be copied until somebody acts.
  virtual void problem(std::string text) = 0;
  virtual void intent(Intent intent) = 0;
  virtual void verdict(Verdict verdict) = 0;
  // Several times a second.
  virtual void progress(Status status) = 0;
  virtual bool wants_stop() const = 0;
};

// Why `pattern` cannot select topics, if it cannot.
std::optional<std::string> pattern_fault(const std::string& pattern);

// The source is reached through the target's clock and network, with its own settings.
io::Task<client::Outcome<Summary>> run(client::ClientSettings source, client::Cluster& target,
                                       Options options, Observer& observer);

}  // namespace millrace::migrate
