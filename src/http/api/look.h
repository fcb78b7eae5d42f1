#pragma once

#include "explain/gather/survey.h"
#include "http/api/api.h"
#include "protocol/metadata.h"

// What the calls share.
namespace millrace::http::api {

using client::ErrorCode;
using client::Outcome;
using json::Json;
using json::JsonArray;
using json::JsonObject;
using Layout = protocol::MetadataResponse;

// With the status that fits.
std::unexpected<Failure> pass_on(const ClientError& error);

// What this broker knows of the brokers, and of these topics or else all. Each list is sorted.
io::Task<Expected<Layout>> layout_of(Session& session, std::optional<std::vector<std::string>> topics);
// Fails unless the topic exists and may be described.
io::Task<Expected<Layout::Topic>> topic_named(Session& session, std::string name);
// Fails if the topic lacks it.
Expected<> check_partition(const Layout::Topic& topic, int32_t partition);
// Leaves out the partitions that have none.
explain::Leaders leaders_of(const Layout::Topic& topic);

JsonObject layout_json(const Layout::Topic& topic);
// As text, since JavaScript's numbers cannot hold every one.
inline Json offset_json(int64_t offset) { return Json(std::to_string(offset)); }

template <typename Request>
using Replies = std::map<BrokerId, typename Request::Response>;

template <typename Request>
io::Task<> ask_one(explain::Survey& survey, BrokerId broker, const Request& request,
                   Replies<Request>& replies) {
  if (auto reply = co_await survey.ask(broker, request)) replies.emplace(broker, std::move(reply->body));
}

// All at once. One that does not answer is left out.
template <typename Request>
io::Task<Replies<Request>> ask_every_broker(Session& session, const Layout& layout, Request request) {
  explain::Survey survey(session.cluster());
  Replies<Request> replies;
  std::vector<io::Task<>> questions;
  questions.reserve(layout.brokers.size());
  for (const Layout::Broker& broker : layout.brokers)
    questions.push_back(ask_one(survey, BrokerId(broker.node_id), request, replies));
  co_await explain::all_of(std::move(questions));
  co_return replies;
}

}  // namespace millrace::http::api
