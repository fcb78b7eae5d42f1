#include "http/sessions.h"

#include <algorithm>

#include "config/http.h"
#include "config/text.h"
#include "io/ip_range.h"
#include "security/scram_text.h"

namespace millrace::http {
namespace {

using config::Mechanism;

constexpr size_t kMostSessions = 64;
constexpr size_t kMostSessionsOfUser = 8;
constexpr size_t kMostLoginsFromAddress = 4;
constexpr size_t kLongestCredential = 1024;
constexpr io::Duration kLongestSession = std::chrono::hours(12);
constexpr io::Duration kIdleWithCookie = std::chrono::minutes(30);
constexpr io::Duration kIdleWithoutCookie = std::chrono::minutes(2);
constexpr io::Duration kSweepInterval = std::chrono::minutes(1);

bool is_same_secret(std::string_view left, std::string_view right) {
  return security::scram::same_secret(as_bytes(left), as_bytes(right));
}

// PLAIN parts its fields with zeros.
bool can_be_sent(std::string_view credential) {
  return !credential.empty() && credential.size() <= kLongestCredential && !credential.contains('\0');
}

bool is_every_interface(const std::string& host) { return host.empty() || host == "0.0.0.0" || host == "::"; }

metadata::UserPtr stored_user(const metadata::Access& access, const std::string& name) {
  const metadata::UserPtr* user = access.users.find(name);
  return user != nullptr ? *user : nullptr;
}

bool names_host(const security::Acl& acl, const std::string& host) {
  const auto range = io::IpRange::parse(acl.host);
  const auto address = io::IpRange::parse(host);
  return acl.host == host || (range && address && range->contains(*address));
}

}  // namespace

// Counts a login for as long as it is under way.
class Sessions::Attempt {
 public:
  Attempt(Sessions& sessions, const Peer& peer)
      : counts_(sessions.attempts_), count_(counts_.try_emplace(peer.address.host).first) {
    ++count_->second;
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() {
    if (--count_->second == 0) counts_.erase(count_);
  }

 private:
  std::map<std::string, size_t>& counts_;
  std::map<std::string, size_t>::iterator count_;
};

Sessions::Sessions(const config::BrokerConfig& config, Route route, std::string host_name, std::string cookie)
    : config_(config),
      listener_(config::obeyed_listener(config)),
      route_(std::move(route)),
      host_name_(std::move(host_name)),
      cookie_(std::move(cookie)),
      refused_logins_(route_.clock) {}

Expected<> Sessions::update(const Snapshot& snapshot) {
  if (!snapshot.image || snapshot.addresses.size() < config_.listeners.size())
    return refuse(Status::unavailable, "NOT_READY", "this broker is starting or stopping");
  route_.bound = snapshot.addresses[static_cast<size_t>(&listener_ - config_.listeners.data())];
  if (is_every_interface(route_.bound.host)) route_.bound.host = "127.0.0.1";
  route_.advertised = listener_.advertised.value_or(io::Address());
  if (route_.advertised.port == 0) route_.advertised.port = route_.bound.port;
  if (route_.advertised.host.empty())
    route_.advertised.host = is_every_interface(listener_.bind.host) ? host_name_ : listener_.bind.host;
  access_ = snapshot.image->access();
  return {};
}

io::Task<Expected<SessionPtr>> Sessions::identify(const Request& request, const Peer& peer) {
  if (!listener_.security.sasl) {
    const SessionPtr shared = find([](const Entry&) { return true; });
    co_return shared ? shared : keep({std::make_shared<Session>(route_, std::nullopt)});
  }
  if (SessionPtr known = find_by_cookie(request)) co_return known;
  std::optional<Credentials> basic = parse_basic(request.header("authorization").value_or(""));
  if (!basic)
    co_return refuse(Status::unauthorized, "LOGIN_NEEDED", "log in with your Kafka user name and password");
  // This comes first, or a guesser would know the right password by its not being told to wait.
  if (const Expected<> paced = check_pace(peer); !paced) co_return refuse(paced.error());
  const auto has_login = [&](const Entry& entry) {
    const config::Login& login = *entry.session->login();
    return entry.token.empty() && login.user == basic->user &&
           is_same_secret(login.password, basic->password);
  };
  if (SessionPtr known = find(has_login)) co_return known;
  co_return co_await open(std::move(*basic), std::nullopt, "", peer);
}

io::Task<Expected<Sessions::Welcome>> Sessions::log_in(Credentials credentials,
                                                       std::optional<Mechanism> mechanism, const Peer& peer) {
  if (const Expected<> paced = check_pace(peer); !paced) co_return refuse(paced.error());
  const std::string token = security::scram::make_nonce(route_.random);
  Expected<SessionPtr> session = co_await open(std::move(credentials), mechanism, token, peer);
  if (!session) co_return refuse(std::move(session.error()));
  co_return Welcome{std::move(*session), cookie_with(token)};
}

io::Task<Expected<SessionPtr>> Sessions::open(Credentials credentials, std::optional<Mechanism> mechanism,
                                              std::string token, const Peer& peer) {
  const Attempt attempt(*this, peer);
  const io::Instant began = route_.clock.now();
  const auto& [user, password] = credentials;
  metadata::UserPtr stored = stored_user(*access_, user);
  // A user who is made during the login must not get a session that no change of password ends.
  if (!stored) stored = std::make_shared<const metadata::User>(metadata::User{user});
  std::vector<Mechanism> mechanisms = mechanism ? std::vector{*mechanism} : mechanisms_of(user);
  if (!can_be_sent(user) || !can_be_sent(password)) mechanisms.clear();
  for (const Mechanism tried : mechanisms) {
    auto session = std::make_shared<Session>(route_, config::Login{tried, user, password});
    const auto channel = co_await session->home();
    if (channel)
      co_return keep({std::move(session), std::move(token), tried == Mechanism::plain ? nullptr : stored});
    if (channel.error().broker_code() != std::to_underlying(client::ErrorCode::sasl_authentication_failed))
      co_return refuse(Status::unavailable, "UNREACHABLE", "{}", channel.error().what());
  }
  refused_logins_.warn("refusing the login of {} from {} to http.listener: wrong user name or password",
                       config::in_quotes(user), peer.address.to_string());
  // Every refusal takes as long, so that its time does not tell which mechanisms the user has, if any.
  const auto steps = static_cast<int64_t>(listener_.security.sasl->mechanisms.size()) + 1;
  const io::Instant earliest = began + io::Millis(config_.connection_failed_authentication_delay_ms) * steps;
  co_await io::sleep(std::max(earliest - route_.clock.now(), io::Duration(0)));
  co_return refuse(Status::unauthorized, "SASL_AUTHENTICATION_FAILED", "wrong user name or password");
}

// Trying every mechanism would log a failure for a user who has done nothing wrong.
std::vector<Mechanism> Sessions::mechanisms_of(const std::string& user) const {
  const config::SaslSettings& sasl = *listener_.security.sasl;
  const metadata::UserPtr stored = stored_user(*access_, user);
  std::vector<Mechanism> held;
  for (const Mechanism mechanism : sasl.mechanisms) {
    if (mechanism == Mechanism::plain ? sasl.plain_users.contains(user)
                                      : stored && stored->credentials.contains(mechanism))
      held.push_back(mechanism);
  }
  if (held.empty()) held.push_back(sasl.mechanisms.front());
  return held;
}

Expected<> Sessions::check_pace(const Peer& peer) const {
  const auto count = attempts_.find(peer.address.host);
  if (count == attempts_.end() || count->second < kMostLoginsFromAddress) return {};
  return refuse(Status::too_many_requests, "TOO_BUSY",
                "too many logins from your address are under way; try again");
}

std::string Sessions::log_out(const Request& request) {
  end(find_by_cookie(request));
  return cookie_with("") + "; Max-Age=0";
}

void Sessions::end(const SessionPtr& session) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.session == session; });
}

SessionPtr Sessions::find(const std::function<bool(const Entry&)>& fits) {
  sweep();
  const auto found = std::ranges::find_if(entries_, fits);
  if (found == entries_.end()) return nullptr;
  found->used = route_.clock.now();
  entries_.splice(entries_.end(), entries_, found);
  return found->session;
}

SessionPtr Sessions::find_by_cookie(const Request& request) {
  const std::string_view token = cookie_of(request, cookie_).value_or("");
  return token.empty() ? nullptr
                       : find([&](const Entry& entry) { return is_same_secret(entry.token, token); });
}

SessionPtr Sessions::keep(Entry entry) {
  // A user who logs in again and again pushes out only their own sessions.
  const auto is_theirs = [principal = entry.session->principal()](const Entry& other) {
    return other.session->principal() == principal;
  };
  if (std::cmp_greater_equal(std::ranges::count_if(entries_, is_theirs), kMostSessionsOfUser))
    entries_.erase(std::ranges::find_if(entries_, is_theirs));
  if (entries_.size() >= kMostSessions) entries_.pop_front();
  entry.used = route_.clock.now();
  entry.ends = entry.used + kLongestSession;
  const SessionPtr session = entries_.emplace_back(std::move(entry)).session;
  sweep();
  return session;
}

bool Sessions::has_lapsed(const Entry& entry) const {
  const io::Instant now = route_.clock.now();
  if (now >= entry.ends || now - entry.used >= (entry.token.empty() ? kIdleWithoutCookie : kIdleWithCookie))
    return true;
  if (!entry.stored) return false;
  const metadata::UserPtr current = stored_user(*access_, entry.stored->name);
  return !current || current->credentials != entry.stored->credentials;
}

// There is no timer while there is no session.
void Sessions::sweep() {
  std::erase_if(entries_, [this](const Entry& entry) { return has_lapsed(entry); });
  if (!entries_.empty() && !next_sweep_.pending()) next_sweep_.start(kSweepInterval, [this] { sweep(); });
}

std::string Sessions::cookie_with(std::string_view token) const {
  return fmt::format("{}={}; HttpOnly; SameSite=Strict{}", cookie_, token,
                     config_.http->tls ? "; Secure" : "");
}

Expected<> Sessions::check_host_acls(const std::string& principal, const Peer& peer) const {
  // Whoever is on this machine could connect from its addresses anyway.
  if (!config_.authorizer || peer.address.host == peer.reached ||
      std::ranges::count(config_.super_users, principal) > 0)
    return {};
  const auto& acls = access_->acls_by_principal;
  for (const std::string_view named : {std::string_view(principal), std::string_view("User:*")}) {
    for (auto at = acls.lower_bound({named, {}}); at != acls.end() && (*at)->principal == named; ++at) {
      const security::Acl& acl = **at;
      if (acl.host == "*" ||
          names_host(acl, peer.address.host) == (acl.permission == security::Permission::allow))
        continue;
      return refuse(
          Status::forbidden, "HOST_ACL",
          "the ACLs of {} depend on the host, and brokers would see the console's instead of yours; "
          "use the console from the broker's own machine, or as another user",
          principal);
    }
  }
  return {};
}

}  // namespace millrace::http
