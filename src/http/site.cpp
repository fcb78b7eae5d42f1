#include "http/site.h"

#include <algorithm>

#include "base/crc32c.h"
#include "config/credentials.h"
#include "config/http.h"
#include "config/text.h"
#include "http/assets.h"
#include "http/listener.h"
#include "metadata/authorizer.h"

namespace millrace::http {
namespace {

constexpr std::string_view kApi = "/api/";
// Longer than any of the broker's answers takes, so that only a control loop that hangs runs into it.
constexpr io::Duration kPatience = std::chrono::seconds(10);
constexpr size_t kMostHeavyCalls = 8;

Response json_response(const json::Json& value) {
  return {Status::ok, "application/json", json::json_text(value)};
}

std::unexpected<Failure> no_answer() {
  return refuse(Status::unavailable, "NOT_READY", "the broker's control loop does not answer");
}

std::unexpected<Failure> no_such_path(const Request& request) {
  return refuse(Status::not_found, "NOT_FOUND", "nothing is served at {}", config::in_quotes(request.path));
}

bool takes_post(std::string_view path) {
  if (!path.starts_with(kApi)) return false;
  const std::string_view name = path.substr(kApi.size());
  const api::Call* call = api::find_call(name);
  return call != nullptr ? call->is_post : name == "login" || name == "logout";
}

io::Task<Expected<Response>> verdict_of(io::Future<Verdict> pending) {
  const std::optional<Verdict> verdict = co_await io::within(kPatience, std::move(pending));
  if (!verdict) co_return no_answer();
  co_return Response{verdict->ok ? Status::ok : Status::unavailable, "text/plain; charset=utf-8",
                     verdict->text + '\n'};
}

Expected<Response> asset_for(const Request& request) {
  const std::span<const Asset> all = assets();
  const auto asset = std::ranges::find(all, request.path == "/" ? "/index.html" : request.path, &Asset::path);
  if (all.empty() && request.path == "/")
    return refuse(Status::not_found, "NOT_FOUND", "this build of Millrace has no console");
  if (asset == all.end()) return no_such_path(request);
  const std::string tag = fmt::format("\"{:08x}\"", crc32c(as_bytes(asset->bytes)));
  Response response{Status::not_modified, asset->content_type, "", {{"ETag", tag}}, "no-cache"};
  if (request.header("if-none-match") == tag) return response;
  response.status = Status::ok;
  response.body = asset->bytes;
  return response;
}

}  // namespace

Site::Site(BrokerLink& broker, Route route, const std::string& host_name, uint16_t port, size_t most_calls)
    : broker_(broker),
      config_(broker.config()),
      listener_(config::obeyed_listener(config_)),
      guard_(config_, host_name),
      most_calls_(most_calls),
      denials_(route.clock),
      // A browser keeps one set of cookies for all the ports of a host.
      sessions_(config_, std::move(route), host_name, fmt::format("millrace-{}-{}", config_.node_id, port)) {
  if (!config::wants_certificate(listener_.security) || listener_.security.sasl) return;
  // Rules that cannot be parsed keep the broker from starting.
  if (auto rules = security::PrincipalRules::parse(listener_.security.principal_mapping_rules))
    rules_ = std::move(*rules);
}

io::Task<Response> Site::answer(const Request& request, const Peer& peer) {
  Expected<Response> served = co_await route(request, peer);
  if (served) co_return std::move(*served);
  Response response = response_to(served.error());
  // A browser would put its own dialogue over the console's form.
  if (response.status == Status::unauthorized && !request.header("x-millrace-console"))
    response.headers.emplace_back("WWW-Authenticate", R"(Basic realm="Millrace", charset="UTF-8")");
  if (response.status == Status::method_not_allowed)
    response.headers.emplace_back("Allow", takes_post(request.path) ? "POST" : "GET, HEAD");
  co_return response;
}

Site::Answer Site::route(const Request& request, const Peer& peer) {
  if (const Expected<> allowed = guard_.check(request, peer); !allowed) {
    denials_.warn("refusing an HTTP request from {}: {}", peer.address.to_string(), allowed.error().message);
    co_return refuse(allowed.error());
  }
  const bool is_post = takes_post(request.path);
  if (is_post ? request.method != "POST" : request.method != "GET" && request.method != "HEAD")
    co_return refuse(Status::method_not_allowed, "WRONG_METHOD", "this path takes {}",
                     is_post ? "POST" : "GET");
  if (request.path == "/healthz") co_return co_await verdict_of(broker_.health());
  if (request.path == "/readyz") co_return co_await verdict_of(broker_.readiness());
  const bool is_scrape = request.path == "/metrics";
  if (!is_scrape && !request.path.starts_with(kApi)) co_return asset_for(request);

  // Scrapes have some room of their own, so that a crowd at the console does not blind the alerts.
  if (calls_ >= most_calls_ + (is_scrape ? most_calls_ / 4 : 0))
    co_return refuse(Status::too_many_requests, "TOO_BUSY", "{} requests are under way already; try again",
                     calls_);
  // A request that is being served is cancelled only with the site.
  ++calls_;
  Expected<Response> response = co_await (is_scrape ? metrics(request, peer) : call(request, peer));
  --calls_;
  co_return response;
}

io::Task<Expected<>> Site::catch_up() {
  const std::optional<Snapshot> snapshot = co_await io::within(kPatience, broker_.snapshot());
  if (!snapshot) co_return no_answer();
  co_return sessions_.update(*snapshot);
}

Site::Answer Site::metrics(const Request& request, const Peer& peer) {
  if (const Expected<> allowed = co_await authorize_scrape(request, peer); !allowed)
    co_return refuse(allowed.error());
  const auto readings = co_await io::within(kPatience, broker_.readings());
  if (!readings) co_return no_answer();
  co_return Response{Status::ok, kMetricsContentType, exposition(**readings)};
}

io::Task<Expected<>> Site::authorize_scrape(const Request& request, const Peer& peer) {
  if (!listener_.security.authenticates() && !config_.authorizer) co_return Expected<>();
  if (const Expected<> ready = co_await catch_up(); !ready) co_return ready;
  std::string principal(security::kAnonymous);
  if (config::wants_certificate(listener_.security)) {
    if (!rules_ || !peer.subject) {
      co_return refuse(Status::forbidden, "CERTIFICATE_NEEDED", "listener {} asks for a certificate; {}",
                       listener_.name,
                       rules_ ? "present one to an http.listener that begins with https://"
                              : "name one that does not, or that has no SASL, in http.kafka.listener");
    }
    const Result<std::string> user = rules_->user_of(*peer.subject);
    if (!user) co_return refuse(Status::forbidden, "CERTIFICATE_NEEDED", "{}", user.error().message);
    principal = "User:" + *user;
  } else if (listener_.security.sasl) {
    const Expected<SessionPtr> session = co_await sessions_.identify(request, peer);
    if (!session) co_return refuse(session.error());
    principal = (*session)->principal();
  }
  const metadata::Authorizer authorizer(sessions_.access(), config_, principal, peer.address.host);
  if (!config_.authorizer ||
      authorizer
          .decide(security::ResourceType::cluster, security::kClusterResource, security::Operation::describe)
          .allowed) {
    co_return Expected<>();
  }
  denials_.info("denied {} from {} Describe on the cluster, for /metrics", principal, peer.address.host);
  co_return refuse(Status::forbidden, "CLUSTER_AUTHORIZATION_FAILED", "{} needs Describe on the cluster",
                   principal);
}

Site::Answer Site::call(const Request& request, const Peer& peer) {
  const std::string_view name = std::string_view(request.path).substr(kApi.size());
  const api::Call* call = api::find_call(name);
  if (call == nullptr && name != "session" && name != "login" && name != "logout")
    co_return no_such_path(request);
  if (config::wants_certificate(listener_.security)) {
    co_return refuse(
        Status::forbidden, "NO_CONSOLE",
        "listener {} asks each user for a certificate, which the console cannot present for them; "
        "add a listener with SASL that does not, or name another in http.kafka.listener",
        listener_.name);
  }
  if (const Expected<> ready = co_await catch_up(); !ready) co_return refuse(ready.error());
  if (call == nullptr) co_return co_await about_session(request, peer, api::Arguments(request));

  const Expected<SessionPtr> session = co_await sessions_.identify(request, peer);
  if (!session) co_return refuse(session.error());
  if (const Expected<> fair = sessions_.check_host_acls((*session)->principal(), peer); !fair)
    co_return refuse(fair.error());
  const Expected<json::Json> reply = co_await serve_in_turn(*call, **session, request);
  if (reply) co_return json_response(*reply);
  if (reply.error().status == Status::unauthorized) sessions_.end(*session);
  co_return refuse(reply.error());
}

api::Answer Site::serve_in_turn(const api::Call& call, Session& session, const Request& request) {
  if (!call.is_heavy) co_return co_await call.serve(session, api::Arguments(request));
  while (heavy_calls_ >= kMostHeavyCalls) co_await heavy_call_ended_.wait();
  ++heavy_calls_;
  Expected<json::Json> reply = co_await call.serve(session, api::Arguments(request));
  --heavy_calls_;
  heavy_call_ended_.notify();
  co_return reply;
}

Site::Answer Site::about_session(const Request& request, const Peer& peer, const api::Arguments& arguments) {
  if (request.path == "/api/login") co_return co_await log_in(arguments, peer);
  if (request.path == "/api/logout") {
    Response response = json_response(json::JsonObject());
    response.headers.emplace_back("Set-Cookie", sessions_.log_out(request));
    co_return response;
  }
  const Expected<SessionPtr> session = co_await sessions_.identify(request, peer);
  co_return describe(session.value_or(nullptr));
}

Site::Answer Site::log_in(const api::Arguments& arguments, const Peer& peer) {
  if (!listener_.security.sasl)
    co_return refuse(Status::bad_request, "NO_LOGIN", "this broker asks for no login");
  Credentials credentials{arguments["user"].text(), arguments["password"].text()};
  std::optional<config::Mechanism> mechanism;
  if (const api::Argument given = arguments["mechanism"]; !given.is_null()) {
    const auto& offered = listener_.security.sasl->mechanisms;
    const auto found = std::ranges::find(offered, given.text(), config::name);
    if (found == offered.end()) given.reject("one that the listener offers");
    if (found != offered.end()) mechanism = *found;
  }
  if (arguments.fault()) co_return refuse(*arguments.fault());
  Expected<Sessions::Welcome> welcome = co_await sessions_.log_in(std::move(credentials), mechanism, peer);
  if (!welcome) co_return refuse(std::move(welcome.error()));
  Response response = describe(welcome->session);
  response.headers.emplace_back("Set-Cookie", std::move(welcome->set_cookie));
  co_return response;
}

Response Site::describe(const SessionPtr& session) const {
  json::JsonArray mechanisms;
  if (listener_.security.sasl) {
    for (const config::Mechanism mechanism : listener_.security.sasl->mechanisms)
      mechanisms.emplace_back(config::name(mechanism));
  }
  const bool has_user = session && session->login();
  return json_response(
      json::JsonObject{{"mechanisms", std::move(mechanisms)},
                       {"user", has_user ? json::Json(session->login()->user) : json::Json()},
                       {"broker", config_.node_id.value},
                       {"version", MILLRACE_VERSION}});
}

}  // namespace millrace::http
