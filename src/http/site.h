#pragma once

#include "http/api/api.h"
#include "http/sessions.h"
#include "io/signal.h"
#include "security/principal_rules.h"

namespace millrace::http {

// Decides what each request gets. One loop.
class Site {
 public:
  // `most_calls` is how many API calls may wait for brokers at once.
  Site(BrokerLink& broker, Route route, const std::string& host_name, uint16_t port, size_t most_calls);

  io::Task<Response> answer(const Request& request, const Peer& peer);

 private:
  using Answer = io::Task<Expected<Response>>;

  Answer route(const Request& request, const Peer& peer);
  Answer metrics(const Request& request, const Peer& peer);
  io::Task<Expected<>> authorize_scrape(const Request& request, const Peer& peer);
  Answer call(const Request& request, const Peer& peer);
  api::Answer serve_in_turn(const api::Call& call, Session& session, const Request& request);
  Answer about_session(const Request& request, const Peer& peer, const api::Arguments& arguments);
  Answer log_in(const api::Arguments& arguments, const Peer& peer);
  io::Task<Expected<>> catch_up();
  Response describe(const SessionPtr& session) const;

  BrokerLink& broker_;
  const config::BrokerConfig& config_;
  const config::Listener& listener_;
  const Guard guard_;
  const size_t most_calls_;
  size_t calls_ = 0;
  size_t heavy_calls_ = 0;
  io::Signal heavy_call_ended_;
  std::optional<security::PrincipalRules> rules_;  // If certificates say who scrapes.
  io::LogLimiter denials_;
  Sessions sessions_;
};

}  // namespace millrace::http
