#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/zookeeper.h"
#include "metadata/image.h"
#include "metadata/store.h"
#include "sim/cluster/violations.h"

namespace millrace::sim {

// Overhears what ZooKeeper answers the brokers, so it knows of each committed entry before any broker can
// act on it. Checks that they all hear of one log.
class MetadataTap {
 public:
  MetadataTap(Violations& violations, std::function<void(metadata::ImagePtr)> on_image);
  ~MetadataTap();

  io::ZooKeeperConnector& wrap(int32_t broker, io::ZooKeeperConnector& inner);
  int32_t last_writer() const { return last_writer_; }

 private:
  class Connector;
  class Session;

  void on_proposed(int32_t writer, const std::string& path, ByteView data);
  void on_stored(const std::string& path, ByteView data);
  void on_committed(metadata::Position position);

  Violations& violations_;
  const std::function<void(metadata::ImagePtr)> on_image_;
  std::vector<std::unique_ptr<Connector>> connectors_;
  std::map<uint64_t, std::pair<int32_t, metadata::Entry>> proposed_;  // By chain, with the writer.
  std::vector<metadata::Position> log_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  int32_t last_writer_ = -1;
};

}  // namespace millrace::sim
