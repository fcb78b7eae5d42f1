#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/network.h"

namespace millrace::sim {

class SimWorld;

// TCP between named hosts, in memory. Streams hold little, split reads and writes at random, and read a
// file range only when it arrives. Used as an io::Network it is the host "", to which every name that no
// Port has taken belongs.
class SimNetwork final : public io::Network {
 public:
  // One process's use of a host's network.
  class Port final : public io::Network {
   public:
    Port(SimNetwork& network, std::string host);

    // What its streams are given from now on goes nowhere.
    void mute() { *muted_ = true; }

    Result<std::unique_ptr<io::Listener>> listen(const io::Address& address) override;
    io::Task<Result<std::unique_ptr<io::Stream>>> connect(io::Address address, io::Duration timeout) override;

   private:
    SimNetwork& network_;
    const std::string host_;
    const std::shared_ptr<bool> muted_ = std::make_shared<bool>(false);
  };

  // One direction between two hosts.
  struct Link {
    std::string from, to;
    // Only the connections whose latest Kafka request has this API key, whichever end made it.
    std::optional<int16_t> api;

    auto operator<=>(const Link&) const = default;
  };

  // The longest that bytes take on a healthy link.
  io::Duration latency{};
  // Told as a host starts to send a Kafka request; the link has its API key.
  std::function<void(const Link&)> on_request;

  explicit SimNetwork(SimWorld& world);
  ~SimNetwork() override;

  // Silence, as when packets are lost: nothing arrives and no connection is made, until as many release()
  // calls have been made. What was sent then arrives late.
  void hold(const Link& link) { held_.insert(link); }
  void release(const Link& link);
  void release_all();
  // What is held now stays so until release_all(), as when TCP has backed off, and new connections overtake
  // it.
  void strand_held();
  // Breaks the connections that use the link. What is on its way is lost, and both ends are told.
  void reset(const Link& link);
  // A host without power is silent, and forgets its connections without telling their other ends.
  void set_power(const std::string& host, bool on);

  // Of every byte that has arrived, and when.
  uint64_t trace_hash() const { return trace_hash_; }

  Result<std::unique_ptr<io::Listener>> listen(const io::Address& address) override;
  io::Task<Result<std::unique_ptr<io::Stream>>> connect(io::Address address, io::Duration timeout) override;

 private:
  struct End;
  class SimStream;
  class SimListener;
  using EndPtr = std::shared_ptr<End>;

  io::Duration draw_latency();
  bool is_open(const std::string& from, const std::string& to, std::optional<int16_t> api) const;
  void transmit(const EndPtr& sender);
  void deliver(const EndPtr& sender);
  void retransmit();
  std::vector<EndPtr> ends();

  SimWorld& world_;
  std::set<std::string> hosts_, powerless_;
  std::multiset<Link> held_;
  std::map<std::pair<std::string, uint16_t>, SimListener*> listeners_;
  std::vector<std::weak_ptr<End>> ends_;
  std::vector<EndPtr> waiting_;  // Their link is held.
  std::vector<EndPtr> stranded_;
  uint16_t next_port_ = 40000;
  uint64_t trace_hash_ = 0;
  Port own_port_{*this, ""};
};

}  // namespace millrace::sim
