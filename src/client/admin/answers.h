#pragma once

#include <algorithm>

#include "client/requests.h"

// What the admin client's calls share.
namespace millrace::client::admin {

// The time that is left, for a broker to know. It is never 0, which would mean "do not wait at all".
inline int32_t millis_left(const Attempts& attempts) {
  return static_cast<int32_t>(std::max<int64_t>(attempts.left() / io::Millis(1), 1));
}

// Sends a request about one thing, and gives that thing's entry in `list` of the response. Fails if the entry
// holds an error. `about` names the thing.
template <typename Request, typename Entry>
io::Task<Outcome<Entry>> ask_about(Cluster& cluster, Target target, Request request,
                                   std::vector<Entry> Request::Response::* list, std::string about,
                                   Attempts& attempts, Versions versions = {}) {
  const auto code_of = [list](const typename Request::Response& response) {
    return (response.*list).empty() ? ErrorCode::none : (response.*list).front().error_code;
  };
  auto response = co_await ask(cluster, std::move(target), std::move(request), attempts, code_of, versions);
  if (!response) co_return failure(response.error());
  if (((*response).*list).empty())
    co_return failure(Kind::refused, "{}: the broker's answer left it out", about);
  Entry& entry = ((*response).*list).front();
  if (entry.error_code == ErrorCode::none) co_return std::move(entry);
  std::optional<std::string> message;
  if constexpr (requires { entry.error_message; }) message = entry.error_message;
  // Brokers have many ways to say that a thing does not exist.
  const ClientError plain = refusal(entry.error_code, about);
  co_return failure(plain.kind() == Kind::not_found ? plain : refusal(entry.error_code, about, message));
}

// Sends any broker a request whose response has one error code and message, and fails if that holds an error.
template <typename Request>
io::Task<Outcome<typename Request::Response>> ask_for(Cluster& cluster, Request request, std::string about,
                                                      Attempts& attempts) {
  const auto code_of = [](const typename Request::Response& response) { return response.error_code; };
  auto response = co_await ask(cluster, AnyBroker(), std::move(request), attempts, code_of);
  if (!response || response->error_code == ErrorCode::none) co_return response;
  co_return failure(refusal(response->error_code, about, response->error_message));
}

// Brokers learn of a change one by one. This waits until each one's answer to `request` shows it, so that the
// next client finds it wherever it asks. The change has been made, so a broker in trouble is left behind.
template <typename Request, typename Shows>
io::Task<> await_spread(Cluster& cluster, Request request, Shows shows, const Attempts& call,
                        Versions versions = {}) {
  constexpr io::Duration kPatience = io::Millis(2000);
  constexpr io::Millis kPause(10);
  Attempts attempts(cluster.context(), std::min(kPatience, call.left()));
  if (cluster.brokers().empty() && !co_await attempts.bound(cluster.refresh(), "")) co_return;
  for (const auto brokers = cluster.brokers(); const auto& [id, address] : brokers) {
    while (attempts.left() > io::Duration(0)) {
      const auto response = co_await attempts.bound(ask_once(cluster, id, request, versions), "");
      if (!response) cluster.doubt(id);
      if (!response || shows(*response)) break;
      co_await io::sleep(kPause);
    }
  }
}

}  // namespace millrace::client::admin
