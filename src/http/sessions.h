#pragma once

#include <list>
#include <map>
#include <memory>

#include "http/broker_link.h"
#include "http/guard.h"
#include "http/session.h"
#include "io/log_limiter.h"
#include "metadata/access.h"

namespace millrace::http {

using SessionPtr = std::shared_ptr<Session>;

// Who is logged in. The Kafka listener judges every password. One loop.
class Sessions {
 public:
  // `cookie` names the cookie that carries a session.
  Sessions(const config::BrokerConfig& config, Route route, std::string host_name, std::string cookie);

  // Call it before the rest, for each request. It fails while the broker serves no clients.
  Expected<> update(const Snapshot& snapshot);
  const metadata::Access& access() const { return *access_; }

  // The session of the request's cookie or Basic login, or else the anonymous one if the listener allows
  // that.
  io::Task<Expected<SessionPtr>> identify(const Request& request, const Peer& peer);

  struct Welcome {
    SessionPtr session;
    std::string set_cookie;
  };

  // Without a mechanism, it takes those that the user has.
  io::Task<Expected<Welcome>> log_in(Credentials credentials, std::optional<config::Mechanism> mechanism,
                                     const Peer& peer);
  // Ends the request's session, if it has one, and gives a Set-Cookie that clears it.
  std::string log_out(const Request& request);
  void end(const SessionPtr& session);

  // Brokers see a session come from this machine, so they would misjudge an ACL that names a host. This fails
  // if that might give the user more than they have from where they are.
  Expected<> check_host_acls(const std::string& principal, const Peer& peer) const;

 private:
  struct Entry {
    SessionPtr session;
    std::string token;         // Empty unless it has a cookie.
    metadata::UserPtr stored;  // What a SCRAM login was judged by.
    io::Instant ends;          // Whether it is used or not.
    io::Instant used;
  };
  class Attempt;

  io::Task<Expected<SessionPtr>> open(Credentials credentials, std::optional<config::Mechanism> mechanism,
                                      std::string token, const Peer& peer);
  std::vector<config::Mechanism> mechanisms_of(const std::string& user) const;
  Expected<> check_pace(const Peer& peer) const;
  SessionPtr find(const std::function<bool(const Entry&)>& fits);
  SessionPtr find_by_cookie(const Request& request);
  SessionPtr keep(Entry entry);
  bool has_lapsed(const Entry& entry) const;
  void sweep();
  std::string cookie_with(std::string_view token) const;

  const config::BrokerConfig& config_;
  const config::Listener& listener_;
  Route route_;
  const std::string host_name_;
  const std::string cookie_;
  std::shared_ptr<const metadata::Access> access_;
  std::list<Entry> entries_;                // The longest unused comes first.
  std::map<std::string, size_t> attempts_;  // The logins under way, by address.
  io::LogLimiter refused_logins_;
  io::Timer next_sweep_;
};

}  // namespace millrace::http
