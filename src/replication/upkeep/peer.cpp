#include "replication/upkeep/peer.h"

#include "base/log.h"

namespace millrace::replication {
namespace {

constexpr io::Millis kConnectTimeout{2000};

}  // namespace

io::Task<bool> Peer::connect() {
  if (failed_ || !holdings_.image->is_live(id_)) co_return false;
  if (connection_ && connection_->is_open()) co_return true;
  const metadata::Endpoint* endpoint =
      holdings_.image->find_broker(id_)->find_endpoint(holdings_.config.inter_broker_listener_name);
  if (endpoint == nullptr) co_return false;
  auto opened =
      co_await client::Connection::open(holdings_.runtime.network, {endpoint->host, endpoint->port},
                                        fmt::format("upkeep-{}", holdings_.config.node_id), kConnectTimeout);
  if (opened) {
    connection_ = std::move(*opened);
  } else {
    note_failure(opened.error());
  }
  co_return !failed_;
}

void Peer::note_failure(const Error& error) {
  failed_ = true;
  log::debug("broker {} does not answer: {}", id_, error.message);
}

}  // namespace millrace::replication
