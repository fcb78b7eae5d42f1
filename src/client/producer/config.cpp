#include "client/producer/config.h"

#include <algorithm>

#include "protocol/types.h"

namespace millrace::client::producer {
namespace {

// Idempotence gives way to a setting that rules it out, unless it was asked for.
Outcome<Guarantee> guarantee_of(const ClientSettings& settings, const Config& config) {
  std::string_view obstacle;
  if (config.retries == 0) obstacle = "retries above 0";
  if (config.acks != -1) obstacle = "acks=all";
  if (!settings.flag("enable.idempotence")) {
    obstacle = "enable.idempotence=true";
  } else if (!obstacle.empty() && settings.was_given("enable.idempotence")) {
    return failure(Kind::invalid, "enable.idempotence=true needs {}", obstacle);
  }
  if (obstacle.empty()) return config.transactional_id ? Guarantee::transactional : Guarantee::idempotent;
  if (config.transactional_id) return failure(Kind::invalid, "transactional.id needs {}", obstacle);
  return config.acks == 0 ? Guarantee::unacknowledged : Guarantee::ordered;
}

}  // namespace

Outcome<Config> Config::from(const ClientSettings& settings) {
  const auto size = [&](std::string_view name) { return static_cast<size_t>(settings.number(name)); };
  Config config{
      .codec = records::codec_named(settings.text("compression.type")).value_or(records::Codec::none),
      .batch_size = std::min({size("batch.size"), size("buffer.memory"), size("max.request.size")}),
      .buffer_memory = size("buffer.memory"),
      .max_request_size = size("max.request.size"),
      .max_in_flight = size("max.in.flight.requests.per.connection"),
      .retries = settings.number("retries"),
      .rotates_by_record = settings.text("partitioner.rotation") == "record",
      .linger = settings.millis("linger.ms"),
      .max_block = settings.millis("max.block.ms"),
      .request_timeout = settings.millis("request.timeout.ms"),
      .delivery_timeout = settings.millis("delivery.timeout.ms"),
  };
  if (settings.text("acks") == "0") config.acks = 0;
  if (settings.text("acks") == "1") config.acks = 1;
  if (const std::string& id = settings.text("transactional.id"); !id.empty()) {
    if (id.size() > protocol::kMaxStringSize) {
      return failure(Kind::invalid, "transactional.id is longer than {} bytes", protocol::kMaxStringSize);
    }
    config.transactional_id = id;
  }
  if (config.delivery_timeout <= config.linger) {
    return failure(Kind::invalid, "delivery.timeout.ms ({}) must be more than linger.ms ({})",
                   config.delivery_timeout.count(), config.linger.count());
  }
  const Outcome<Guarantee> guarantee = guarantee_of(settings, config);
  if (!guarantee) return failure(guarantee.error());
  config.guarantee = *guarantee;
  return config;
}

}  // namespace millrace::client::producer
