#pragma once

#include <memory>
#include <vector>

#include "broker/shard.h"
#include "metadata/store.h"

namespace millrace::broker {

class Connections;

// One broker: wires the store, the controller, the shards and the listeners together. Its tasks run on
// runtime.control.
class Broker {
 public:
  // `max_open_files` is for logs, over all loops.
  Broker(io::Runtime& runtime, config::BrokerConfig config, size_t max_open_files);
  ~Broker();

  // Returns once clients are being served.
  io::Task<Result<>> start();
  // Call it after start(), whether or not that succeeded. False if the next start will have to recover a log.
  io::Task<bool> stop();

  // Where each listener is bound, in the order of the setting.
  std::vector<io::Address> addresses() const;

 private:
  Result<> claim_folder_and_ports();
  std::vector<metadata::Endpoint> endpoints() const;
  io::Future<io::Done> publish(metadata::ImagePtr image);
  io::Task<io::Done> apply(metadata::ImagePtr image);
  void accept(size_t listener);

  // Runs `work(loop index)` on every loop at once.
  io::Task<> on_each_loop(std::function<void(size_t)> work);
  template <typename T, typename Work>
  io::Task<std::vector<T>> on_each_shard(Work work);

  Node node_;
  const size_t max_open_files_;
  std::shared_ptr<io::File> folder_lock_;
  std::vector<std::unique_ptr<io::Listener>> listeners_;
  std::unique_ptr<metadata::Store> store_;
  std::unique_ptr<controller::Controller> controller_;
  metadata::ImagePtr image_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::vector<std::unique_ptr<Connections>> connections_;
  size_t accepted_ = 0;
  io::Scope scope_;
};

}  // namespace millrace::broker
