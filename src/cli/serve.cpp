#include "cli/serve.h"

#include <algorithm>

#include "base/log.h"
#include "base/log_sink.h"
#include "broker/admission.h"
#include "broker/broker.h"
#include "config/load.h"
#include "controller/controller.h"
#include "controller/member/signal.h"
#include "http/server.h"
#include "io/real/process.h"
#include "io/real/real_runtime.h"

namespace millrace::cli {
namespace {

constexpr size_t kMaxSettingsFileBytes = 1 << 20;

Result<config::Loaded> load_settings(const ServeOptions& options) {
  config::Sources sources{.environment = io::environment(), .overrides = options.overrides};
  if (options.file) {
    MILLRACE_TRY_VALUE(text, io::read_text(*options.file, kMaxSettingsFileBytes));
    sources.file = {*options.file, std::move(text)};
  }
  return config::load(sources);
}

// The rest are for sockets, and for the files that the pool and replies in flight hold.
size_t descriptors_for_logs() { return std::min<size_t>(io::descriptor_limit() / 4, 65'536); }

broker::BrokerOptions options_here() {
  broker::BrokerOptions options{descriptors_for_logs(), io::host_name()};
  options.max_connections = broker::descriptors_for_connections(io::descriptor_limit());
  options.memory = io::usable_memory();
  // Lets a test stand this build in for a later release: the oldest and the newest level, a digit each.
  for (const std::string_view variable : io::environment()) {
    constexpr std::string_view kName = "MILLRACE_TEST_LEVELS=";
    if (!variable.starts_with(kName) || variable.size() == kName.size()) continue;
    options.oldest_level = static_cast<int16_t>(variable[kName.size()] - '0');
    options.newest_level = static_cast<int16_t>(variable.back() - '0');
    log::warn("claiming to read metadata levels {} to {}, which is for tests alone", options.oldest_level,
              options.newest_level);
  }
  return options;
}

void announce(const broker::Broker& broker, const config::BrokerConfig& config, size_t loops) {
  std::vector<std::string> addresses;
  for (const io::Address& address : broker.addresses()) addresses.push_back(address.to_string());
  log::info("Millrace {} ready on {} (node {}, {} loop{}, data in {})", MILLRACE_VERSION,
            fmt::join(addresses, " and "), config.node_id, loops, loops == 1 ? "" : "s",
            fmt::join(config.data_folders(), " and "));
}

// One broker's life, on the control loop.
class Server {
 public:
  Server(io::Runtime& runtime, const config::BrokerConfig& config, const http::Server& http)
      : http_(http), broker_(runtime, config, options_here()) {}

  io::Task<> begin() {
    running_.spawn(run());
    co_return;
  }

  io::Task<> end() {
    stopping_ = true;
    broker_.interrupt();
    while (!running_.empty()) co_await ended_.wait();
    const bool clean = co_await broker_.stop();
    if (outcome_ && !clean)
      outcome_ = fail(Errc::io_failure, "stopped, but not every log could be closed cleanly");
  }

  const broker::Broker& broker() const { return broker_; }
  const Result<>& outcome() const { return outcome_; }

 private:
  io::Task<> run() {
    const Result<> started = co_await broker_.start();
    if (started) {
      http_.announce();
      announce(broker_, broker_.node().config, broker_.node().runtime.loops.size());
    }
    Error why = started ? co_await broker_.failure() : started.error();
    if (!stopping_) {
      if (started && broker_.node().controller->is_retired()) {
        log::info("stopping, as {}", why.message);
      } else {
        outcome_ = fail(std::move(why));
      }
      io::end_wait_for_stop_signal();
    }
    ended_.notify();
  }

  const http::Server& http_;
  broker::Broker broker_;
  Result<> outcome_;
  bool stopping_ = false;
  controller::Signal ended_;
  io::Scope running_;
};

}  // namespace

Result<> serve(const ServeOptions& options) {
  io::prepare_server_process();
  MILLRACE_TRY_VALUE(loaded, load_settings(options));
  const config::BrokerConfig& config = loaded.config;
  log::set_level(config.logging_level);
  if (config.logging_json) log::use_json();
  for (const std::string& warning : loaded.warnings) log::warn("{}", warning);

  const size_t loops = config.num_loops > 0 ? static_cast<size_t>(config.num_loops) : io::usable_cpus();
  // Each loop takes two, and a quarter of them are spare.
  if (8 * (loops + 1) > io::descriptor_limit()) {
    return fail(Errc::invalid_config,
                "{} loops need a descriptor limit of {}, and it is {}: lower num.loops or raise ulimit -n",
                loops, 8 * (loops + 1), io::descriptor_limit());
  }
  // Declared first so that they outlive the work that the runtime drops when it ends.
  http::Server http;
  std::optional<Server> server;
  io::RealRuntime runtime(loops);
  server.emplace(runtime.get(), config, http);
  MILLRACE_TRY(http.open(server->broker()));

  runtime.block_on(runtime.get().control, server->begin());
  if (const char* signal = io::wait_for_stop_signal()) log::info("stopping on {}", signal);
  runtime.block_on(runtime.get().control, server->end());
  http.close();
  MILLRACE_TRY(server->outcome());
  log::info("stopped cleanly");
  return {};
}

}  // namespace millrace::cli
