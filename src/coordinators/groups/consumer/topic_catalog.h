#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "base/result.h"
#include "config/broker_config.h"
#include "metadata/image.h"

namespace millrace::coordinators {

// The topics as a shard's groups see them. A change costs nothing for each group: it only moves version().
class TopicCatalog {
 public:
  // The names that a regular expression matches in full, kept up to date for as long as it is held.
  using Matches = std::shared_ptr<const std::set<std::string>>;

  TopicCatalog(metadata::ImagePtr image, const config::BrokerConfig& config)
      : image_(std::move(image)), config_(config) {}
  TopicCatalog(const TopicCatalog&) = delete;
  TopicCatalog& operator=(const TopicCatalog&) = delete;

  void update(metadata::ImagePtr image);
  const metadata::Image& image() const { return *image_; }
  const config::BrokerConfig& config() const { return config_; }
  // Changes when a topic comes, goes or grows, and when the ACLs may have changed.
  uint64_t version() const { return version_; }

  // The error says what is wrong with the expression. The catalog must outlive the result.
  Result<Matches> match(const std::string& expression);

 private:
  struct Pattern;

  metadata::ImagePtr image_;
  const config::BrokerConfig& config_;
  uint64_t version_ = 0;
  std::map<std::string, std::weak_ptr<Pattern>> patterns_;  // Each removes itself.
};

}  // namespace millrace::coordinators
