#include "coordinators/groups/consumer/topic_catalog.h"

#include <re2/re2.h>

namespace millrace::coordinators {
namespace {

re2::RE2::Options pattern_options() {
  constexpr int64_t kMaxBytes = 1 << 20;
  re2::RE2::Options options(re2::RE2::Quiet);
  options.set_max_mem(kMaxBytes);
  return options;
}

}  // namespace

struct TopicCatalog::Pattern {
  Pattern(TopicCatalog& catalog, const std::string& text)
      : owner(catalog), expression(text, pattern_options()) {}
  ~Pattern() { owner.patterns_.erase(expression.pattern()); }

  void consider(const std::string& name) {
    if (re2::RE2::FullMatch(name, expression)) names.insert(name);
  }

  TopicCatalog& owner;
  const re2::RE2 expression;
  std::set<std::string> names;
};

void TopicCatalog::update(metadata::ImagePtr image) {
  const metadata::ImagePtr old = std::exchange(image_, std::move(image));
  if (config_.authorizer && old->access() != image_->access()) ++version_;
  for (const auto& [before, after] : metadata::changed_topics(*old, *image_)) {
    if (before && after) {
      if (before->partitions.size() != after->partitions.size()) ++version_;
      continue;
    }
    ++version_;
    for (const auto& [text, held] : patterns_) {
      const std::shared_ptr<Pattern> pattern = held.lock();
      if (before) pattern->names.erase(before->name);
      if (after) pattern->consider(after->name);
    }
  }
}

Result<TopicCatalog::Matches> TopicCatalog::match(const std::string& expression) {
  std::shared_ptr<Pattern> pattern = patterns_[expression].lock();
  if (!pattern) {
    pattern = std::make_shared<Pattern>(*this, expression);
    if (!pattern->expression.ok()) return fail(Errc::invalid_request, "{}", pattern->expression.error());
    patterns_[expression] = pattern;
    for (const metadata::TopicPtr& topic : image_->topics()) pattern->consider(topic->name);
  }
  return Matches(pattern, &pattern->names);
}

}  // namespace millrace::coordinators
