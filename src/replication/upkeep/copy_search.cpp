#include "replication/upkeep/copy_search.h"

#include "protocol/copy_batches.h"

namespace millrace::replication {
namespace {

bool begins_undecided(const protocol::CopyBatchesResponse& copy, Offset from) {
  return !copy.undecided.empty() && copy.undecided.front() <= from.value;
}

}  // namespace

storage::CopySource CopySearch::source() {
  return [weak = weak_from_this()](storage::CopyRequest request) {
    const std::shared_ptr<CopySearch> search = weak.lock();
    if (!search) return io::ready(storage::Copy{.next = request.to, .missing = true});
    io::Promise<storage::Copy> promise;
    io::Future<storage::Copy> future = promise.future();
    search->scope_.spawn(search->find(request), std::move(promise));
    return future;
  };
}

// Those in sync come first: they are the likeliest to have it, and to answer.
std::vector<BrokerId> CopySearch::candidates() const {
  const metadata::Partition* state = state_in(*holdings_.image, id_);
  if (state == nullptr) return {};
  std::vector<BrokerId> brokers = state->isr;
  std::ranges::copy_if(state->replicas, std::back_inserter(brokers),
                       [&](BrokerId id) { return std::ranges::count(state->isr, id) == 0; });
  std::erase(brokers, holdings_.config.node_id);
  return brokers;
}

io::Task<storage::Copy> CopySearch::find(storage::CopyRequest request) {
  Offset missing_until = request.to;
  std::set<BrokerId> unheard;
  for (const BrokerId broker : candidates()) {
    Peer& peer = peers_.try_emplace(broker, holdings_, broker).first->second;
    const auto reply = co_await peer.call(protocol::CopyBatchesRequest{
        id_.topic, id_.index, request.from.value, request.to.value, request.epoch.value});
    if (!reply || reply->body.error_code != protocol::ErrorCode::none ||
        reply->body.next <= request.from.value ||
        (request.needs_outcome && begins_undecided(reply->body, request.from))) {
      unheard.insert(broker);
    } else if (reply->body.missing) {
      missing_until = std::min(missing_until, Offset(reply->body.next));
    } else {
      donors_.insert(broker);
      storage::Copy copy{reply->frame.slice(std::get<ByteView>(reply->body.batches)),
                         Offset(reply->body.next)};
      for (const int64_t base : reply->body.aborted) copy.aborted.emplace(base);
      for (const int64_t base : reply->body.undecided) copy.undecided.emplace(base);
      co_return copy;
    }
  }
  unheard_.merge(unheard);
  co_return storage::Copy{.next = missing_until, .missing = true};
}

}  // namespace millrace::replication
