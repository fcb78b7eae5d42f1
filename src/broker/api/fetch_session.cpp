#include "broker/api/fetch_session.h"

#include <algorithm>

namespace millrace::broker {
namespace {

using protocol::ErrorCode;

constexpr int32_t kStartEpoch = 0;
constexpr int32_t kNoSessionEpoch = -1;

// Clients use one. Past either limit a client falls back to full requests.
constexpr size_t kMaxSessionsPerConnection = 8;
constexpr size_t kMaxPartitionsPerSession = 100'000;

}  // namespace

void FetchSession::update(const protocol::FetchRequest& request, bool for_follower) {
  for (const auto& topic : request.topics) {
    for (const auto& wanted : topic.partitions) {
      const auto [found, fresh] = index_.try_emplace({wanted.partition, topic.topic_id, topic.topic});
      if (fresh) {
        found->second = entries_.insert(entries_.end(), {topic.topic, topic.topic_id});
        weight_ += weight_of_entry(topic.topic);
      }
      found->second->wanted = wanted;
      // It takes no offsets from a reply that reports a fork, or that a new epoch has overtaken.
      if (for_follower) found->second->told_high_watermark = -1;
    }
  }
  for (const auto& topic : request.forgotten_topics_data) {
    for (const int32_t partition : topic.partitions) {
      if (const auto found = index_.extract({partition, topic.topic_id, topic.topic})) {
        entries_.erase(found.mapped());
        weight_ -= weight_of_entry(topic.topic);
      }
    }
  }
}

std::shared_ptr<FetchSession> FetchSessions::create(bool keep, bool for_follower) {
  if (keep && sessions_.size() == kMaxSessionsPerConnection) sessions_.erase(sessions_.begin());
  if (!keep) return std::make_shared<FetchSession>();
  if (in_use_++ >= slots_ && !for_follower) {
    --in_use_;
    return std::make_shared<FetchSession>();
  }
  const auto& session =
      sessions_.emplace_back(new FetchSession, [&in_use = in_use_](const FetchSession* ended) {
        --in_use;
        delete ended;
      });
  session->id = static_cast<int32_t>(1 + random_.below(INT32_MAX));
  return session;
}

bool FetchSessions::pay_for(FetchSession& session, bool for_follower) const {
  const size_t paid = session.memory.size();
  if (session.weight() == paid) return true;
  if (!for_follower && session.weight() > paid &&
      memory_->used() + session.weight() > memory_->limit() + paid)
    return false;
  session.memory = io::MemoryLease(memory_, session.weight());
  return true;
}

std::expected<std::shared_ptr<FetchSession>, ErrorCode> FetchSessions::open(
    const protocol::FetchRequest& request, bool by_topic_id, bool for_follower) {
  const auto found = std::ranges::find(sessions_, request.session_id, &FetchSession::id);
  std::shared_ptr<FetchSession> session;
  if (request.session_epoch == kStartEpoch || request.session_epoch == kNoSessionEpoch) {
    if (found != sessions_.end()) sessions_.erase(found);
    session = create(request.session_epoch == kStartEpoch, for_follower);
    session->by_topic_id = by_topic_id;
  } else {
    if (found == sessions_.end()) return std::unexpected(ErrorCode::fetch_session_id_not_found);
    session = *found;
    if (request.session_epoch != session->next_epoch)
      return std::unexpected(ErrorCode::invalid_fetch_session_epoch);
    if (by_topic_id != session->by_topic_id) return std::unexpected(ErrorCode::fetch_session_topic_id_error);
    session->next_epoch = session->next_epoch == INT32_MAX ? 1 : session->next_epoch + 1;
  }
  session->update(request, for_follower);
  if (session->entries().empty() || session->entries().size() > kMaxPartitionsPerSession ||
      (session->id != 0 && !pay_for(*session, for_follower))) {
    std::erase(sessions_, session);
    session->id = 0;
  }
  return session;
}

}  // namespace millrace::broker
