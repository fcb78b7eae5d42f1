#pragma once

#include "client/cluster.h"
#include "client/engine.h"

namespace millrace::cli {

namespace kit {
struct ClientFlags;
}

// Makes the calls of client/admin that the public Admin leaves out. Each throws ClientError.
class InnerAdmin {
 public:
  // `defaults` are as for ClientFlags::settings().
  explicit InnerAdmin(const kit::ClientFlags& flags, const Settings& defaults = {});

  // It throws within seconds if no broker answers.
  template <typename T>
  T look(io::Task<client::Outcome<T>> (*function)(client::Cluster&, client::Attempts&)) {
    return engine_.run<T>(
        [&](client::Cluster& cluster, io::Executor&) { return timed<T>(cluster, brisk_, function); });
  }

  // For after a look. It has a minute, unless default.api.timeout.ms was given.
  template <typename Function, typename... Arguments>
  void change(Function function, const Arguments&... arguments) {
    engine_.run<void>([&](client::Cluster& cluster, io::Executor&) {
      return timed<void>(cluster, patient_, function, arguments...);
    });
  }

  // With an answer. It has the time of a change if `is_patient`, and else that of a look.
  template <typename T, typename Function, typename... Arguments>
  T call(bool is_patient, Function function, const Arguments&... arguments) {
    return engine_.run<T>([&](client::Cluster& cluster, io::Executor&) {
      return timed<T>(cluster, is_patient ? patient_ : brisk_, function, arguments...);
    });
  }

 private:
  explicit InnerAdmin(const client::ClientSettings& settings);

  template <typename T, typename Function, typename... Arguments>
  static io::Task<client::Outcome<T>> timed(client::Cluster& cluster, io::Millis limit, Function function,
                                            Arguments... arguments) {
    client::Attempts attempts(cluster.context(), limit);
    co_return co_await function(cluster, std::move(arguments)..., attempts);
  }

  const io::Millis patient_;
  const io::Millis brisk_;
  client::Engine<client::Cluster, Blocking> engine_;
};

// Throws UsageError, which names `what`, unless the protocol can carry `name` and it is not empty.
void check_name(std::string_view what, std::string_view name);

}  // namespace millrace::cli
