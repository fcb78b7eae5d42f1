#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "broker/shard.h"
#include "client/connection.h"
#include "coordinators/next_turn.h"

namespace millrace::broker {

// Takes items from one loop to other brokers, as the elements of a `Request`. Those of one turn, and those
// that gather while every connection is busy, share a request.
template <typename Request, typename Item, typename Answer>
class Courier {
 public:
  using Response = Request::Response;

  Courier(Shard& shard, int16_t version, std::vector<Item> Request::* items,
          std::vector<Answer> Response::* answers)
      : shard_(shard), version_(version), items_(items), answers_(answers) {}

  // Nothing if no answer came: the item may or may not have been carried out.
  io::Future<std::optional<Answer>> send(BrokerId broker, Item item) {
    Peer& peer = peers_[broker];
    auto answer = peer.waiting.emplace_back(std::move(item)).promise.future();
    if (!peer.gathering && peer.carriers < kMaxConnections) scope_.spawn(carry(broker, peer));
    return answer;
  }

 private:
  // A connection runs these requests one at a time, so several keep one slow partition from delaying all.
  static constexpr int kMaxConnections = 4;
  static constexpr size_t kMaxItemsInRequest = 256;
  static constexpr io::Millis kTimeout{5000};

  struct Parcel {
    Item item;
    io::Promise<std::optional<Answer>> promise{};
  };

  struct Peer {
    std::deque<Parcel> waiting;
    io::Address address;
    std::vector<std::unique_ptr<client::Connection>> idle;  // To that address.
    int carriers = 0;
    bool gathering = false;
  };

  io::Task<> carry(BrokerId broker, Peer& peer) {
    ++peer.carriers;
    peer.gathering = true;
    co_await coordinators::next_turn();
    peer.gathering = false;
    while (!peer.waiting.empty()) {
      Request request;
      std::vector<io::Promise<std::optional<Answer>>> promises;
      for (; !peer.waiting.empty() && promises.size() < kMaxItemsInRequest; peer.waiting.pop_front()) {
        (request.*items_).push_back(std::move(peer.waiting.front().item));
        promises.push_back(std::move(peer.waiting.front().promise));
      }
      std::vector<Answer> answers = co_await call(broker, peer, request);
      const bool answered = answers.size() == promises.size();
      for (size_t i = 0; i < promises.size(); ++i) {
        promises[i].set(answered ? std::optional(std::move(answers[i])) : std::nullopt);
      }
    }
    --peer.carriers;
  }

  io::Task<std::vector<Answer>> call(BrokerId broker, Peer& peer, const Request& request) {
    const std::optional<io::Address> address = address_of(broker);
    if (!address) co_return std::vector<Answer>();
    if (std::exchange(peer.address, *address) != *address) peer.idle.clear();
    std::erase_if(peer.idle, [](const auto& idle) { return !idle->is_open(); });

    Result<std::unique_ptr<client::Connection>> connection;
    if (peer.idle.empty()) {
      const Node& node = shard_.node();
      connection = co_await client::Connection::open(node.runtime.network, *address,
                                                     fmt::format("broker-{}", node.config.node_id), kTimeout);
      if (!connection) co_return std::vector<Answer>();
    } else {
      connection = std::move(peer.idle.back());
      peer.idle.pop_back();
    }
    auto reply = co_await (*connection)->call(request, version_, kTimeout);
    if (!reply) co_return std::vector<Answer>();
    if (peer.address == *address) peer.idle.push_back(std::move(*connection));
    co_return std::move(reply->body.*answers_);
  }

  std::optional<io::Address> address_of(BrokerId id) const {
    const metadata::Image& image = *shard_.image();
    if (!image.is_live(id)) return std::nullopt;
    const metadata::Endpoint* endpoint =
        image.find_broker(id)->find_endpoint(shard_.node().config.inter_broker_listener_name);
    if (endpoint == nullptr) return std::nullopt;
    return io::Address{endpoint->host, endpoint->port};
  }

  Shard& shard_;
  const int16_t version_;
  std::vector<Item> Request::* const items_;
  std::vector<Answer> Response::* const answers_;
  std::map<BrokerId, Peer> peers_;
  io::Scope scope_;
};

}  // namespace millrace::broker
