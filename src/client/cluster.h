#pragma once

#include <map>
#include <memory>
#include <set>
#include <variant>

#include "base/ids.h"
#include "client/attempts.h"
#include "client/channels.h"
#include "protocol/metadata.h"

namespace millrace::client {

// A topic as a broker last described it. Never changed, so it may go to other threads.
struct TopicView {
  struct Partition {
    BrokerId leader;
    LeaderEpoch epoch;
  };

  std::string name;
  TopicId id;
  ErrorCode error = ErrorCode::none;  // With one there are no partitions.
  std::vector<Partition> partitions;
};

struct AnyBroker {};

struct Coordinator {
  enum class Of : int8_t { group, transaction };

  Of of;
  std::string key;

  auto operator<=>(const Coordinator&) const = default;
};

// Whom a request is for.
using Target = std::variant<AnyBroker, BrokerId, Coordinator>;

// What a client knows of the brokers and of the topics that it tracks, kept fresh in the background. One
// loop. It connects only once it is asked for something.
class Cluster {
 public:
  // With `creates_topics`, asking about a topic lets the brokers create it.
  Cluster(const Context& context, bool creates_topics);

  const Context& context() const { return context_; }

  void track(const std::string& topic);
  void untrack(const std::string& topic);
  // Null until a broker has answered about it.
  std::shared_ptr<const TopicView> find(std::string_view topic) const;
  // Tracks it, and waits until it has partitions. A topic that a fresh answer lacks is Kind::not_found at
  // once, unless this client creates topics.
  io::Task<Outcome<std::shared_ptr<const TopicView>>> topic(std::string name, Attempts& attempts);

  // Asks for fresh metadata. Refreshes are shared, and spaced by retry.backoff.ms.
  void refresh_soon();
  // The same, and waits for one that began after this call.
  io::Task<Outcome<>> refresh();
  // Notified after each refresh, failed or not.
  io::Signal& refreshed() { return refreshed_; }
  // Why the last refresh failed, if it did.
  const std::optional<ClientError>& trouble() const { return trouble_; }
  const std::map<BrokerId, io::Address>& brokers() const { return brokers_; }

  // One try. After a failure, or an answer that says that the target has moved, call doubt().
  io::Task<Outcome<std::shared_ptr<Channel>>> channel(Target target, Lane lane = Lane::general);
  io::Task<Outcome<BrokerId>> locate(Coordinator coordinator);
  void doubt(const Target& target);

 private:
  io::Task<> keep_fresh();
  io::Task<Outcome<>> fetch_metadata();
  void learn(const protocol::MetadataResponse::Topic& topic);
  std::vector<io::Address> contacts();

  const Context& context_;
  const bool creates_topics_;
  Channels channels_;
  size_t first_contact_;
  std::map<BrokerId, io::Address> brokers_;
  std::map<std::string, std::shared_ptr<const TopicView>, std::less<>> topics_;
  std::map<Coordinator, BrokerId> coordinators_;

  bool stale_ = false;
  bool has_new_topic_ = false;
  uint64_t refreshes_begun_ = 0;
  uint64_t refreshes_ended_ = 0;
  std::optional<ClientError> trouble_;
  io::Signal wanted_;
  io::Signal refreshed_;
  io::Scope tasks_;
};

// For messages: `broker 2`, `the coordinator of group 'billing'`.
std::string subject(const Target& target);

}  // namespace millrace::client
