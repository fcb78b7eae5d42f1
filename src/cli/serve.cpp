#include "cli/serve.h"

#include <algorithm>

#include "base/log.h"
#include "broker/broker.h"
#include "config/load.h"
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

template <typename T>
io::Task<> keep(io::Task<T> task, T& result) {
  result = co_await task;
}

void announce(const broker::Broker& broker, const config::BrokerConfig& config, size_t loops) {
  std::vector<std::string> addresses;
  for (const io::Address& address : broker.addresses()) addresses.push_back(address.to_string());
  log::info("Millrace {} ready on {} (node {}, {} loop{}, data in {})", MILLRACE_VERSION,
            fmt::join(addresses, " and "), config.node_id, loops, loops == 1 ? "" : "s", config.log_dir);
}

}  // namespace

Result<> serve(const ServeOptions& options) {
  io::prepare_server_process();
  MILLRACE_TRY_VALUE(loaded, load_settings(options));
  const config::BrokerConfig& config = loaded.config;
  log::set_level(config.logging_level);
  for (const std::string& warning : loaded.warnings) log::warn("{}", warning);

  const size_t loops = config.num_loops > 0 ? static_cast<size_t>(config.num_loops) : io::usable_cpus();
  // Declared first so that it outlives the work that the runtime drops when it ends.
  std::optional<broker::Broker> broker;
  io::RealRuntime runtime(loops);
  broker.emplace(runtime.get(), config, descriptors_for_logs());

  Result<> started;
  runtime.block_on(runtime.get().control, keep(broker->start(), started));
  if (started) {
    announce(*broker, config, loops);
    log::info("stopping on {}", io::wait_for_stop_signal());
  }
  bool clean = false;
  runtime.block_on(runtime.get().control, keep(broker->stop(), clean));
  MILLRACE_TRY(started);
  if (!clean) return fail(Errc::io_failure, "stopped, but not every log could be closed cleanly");
  log::info("stopped cleanly");
  return {};
}

}  // namespace millrace::cli
