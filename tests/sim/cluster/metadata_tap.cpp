#include "sim/cluster/metadata_tap.h"

#include <charconv>

#include "io/task.h"
#include "metadata/image_builder.h"
#include "metadata/zookeeper/format.h"

namespace millrace::sim {
namespace {

namespace format = metadata::zookeeper;

std::optional<metadata::Entry> entry_in(const std::string& path, ByteView data) {
  const size_t slash = path.rfind('/');
  if (!std::string_view(path).substr(0, slash).ends_with(format::kLog)) return std::nullopt;
  metadata::LogIndex index;
  std::from_chars(path.data() + slash + 1, path.data() + path.size(), index.value);
  Result<format::EntryNode> node = format::decode_entry(index, data);
  return node ? std::optional(std::move(node->entry)) : std::nullopt;
}

}  // namespace

class MetadataTap::Session final : public io::ZooKeeper {
 public:
  Session(MetadataTap& tap, int32_t broker, std::unique_ptr<io::ZooKeeper> inner)
      : tap_(tap), broker_(broker), inner_(std::move(inner)) {}

  bool connected() const override { return inner_->connected(); }
  io::Future<Result<std::vector<std::string>>> children(std::string path) override {
    return inner_->children(std::move(path));
  }
  io::Future<Result<>> make_private(std::string path) override {
    return inner_->make_private(std::move(path));
  }

  io::Future<Result<std::optional<Node>>> get(std::string path, Watch watch) override {
    return overhear(inner_->get(path, watch), [this, path](const std::optional<Node>& node) {
      if (node) tap_.on_stored(path, node->data);
    });
  }

  io::Future<Result<std::optional<Rejection>>> multi(std::vector<Operation> operations) override {
    for (const Operation& operation : operations) tap_.on_proposed(broker_, operation.path, operation.data);
    return overhear(inner_->multi(operations), [this, operations](const std::optional<Rejection>& rejection) {
      if (rejection) return;
      for (const Operation& operation : operations) tap_.on_stored(operation.path, operation.data);
    });
  }

 private:
  template <typename T, typename Listen>
  io::Future<T> overhear(io::Future<T> answer, Listen listen) {
    io::Promise<T> promise;
    io::Future<T> future = promise.future();
    scope_.spawn(pass_on(std::move(answer), std::move(listen)), std::move(promise));
    return future;
  }

  template <typename T, typename Listen>
  static io::Task<T> pass_on(io::Future<T> pending, Listen listen) {
    T answer = co_await pending;
    if (answer) listen(*answer);
    co_return answer;
  }

  MetadataTap& tap_;
  const int32_t broker_;
  const std::unique_ptr<io::ZooKeeper> inner_;
  io::Scope scope_;
};

class MetadataTap::Connector final : public io::ZooKeeperConnector {
 public:
  Connector(MetadataTap& tap, int32_t broker, io::ZooKeeperConnector& inner)
      : tap_(tap), broker_(broker), inner_(inner) {}

  std::unique_ptr<io::ZooKeeper> open(io::ZooKeeperOptions options, io::Callback on_event) override {
    return std::make_unique<Session>(tap_, broker_, inner_.open(std::move(options), std::move(on_event)));
  }

 private:
  MetadataTap& tap_;
  const int32_t broker_;
  io::ZooKeeperConnector& inner_;
};

MetadataTap::MetadataTap(Violations& violations, std::function<void(metadata::ImagePtr)> on_image)
    : violations_(violations), on_image_(std::move(on_image)) {}

MetadataTap::~MetadataTap() = default;

io::ZooKeeperConnector& MetadataTap::wrap(int32_t broker, io::ZooKeeperConnector& inner) {
  return *connectors_.emplace_back(std::make_unique<Connector>(*this, broker, inner));
}

void MetadataTap::on_proposed(int32_t writer, const std::string& path, ByteView data) {
  if (const auto entry = entry_in(path, data)) proposed_.try_emplace(entry->chain, writer, *entry);
}

void MetadataTap::on_stored(const std::string& path, ByteView data) {
  if (const auto entry = entry_in(path, data)) return on_committed(entry->position());
  if (!path.ends_with(format::kHead)) return;
  if (const auto head = format::decode_head(data); head && head->last.index.valid()) on_committed(head->last);
}

// No broker writes an entry before it has heard of the one before, so the news is never more than one ahead.
void MetadataTap::on_committed(metadata::Position position) {
  const auto index = static_cast<size_t>(position.index.value);
  if (index < log_.size() && log_[index] == position) return;
  const auto found = proposed_.find(position.chain);
  if (found == proposed_.end() ||
      !follows(log_.empty() ? metadata::Position() : log_.back(), found->second.second)) {
    return violations_.add("metadata-diverged", "entry {} does not continue a log of {}", position.index,
                           log_.size());
  }
  const auto& [writer, entry] = found->second;
  Result<metadata::Image> next = metadata::replay(*image_, {.entries = {entry}});
  if (!next)
    return violations_.add("metadata-diverged", "entry {}: {}", position.index, next.error().message);
  log_.push_back(position);
  last_writer_ = writer;
  image_ = std::make_shared<const metadata::Image>(std::move(*next));
  on_image_(image_);
}

}  // namespace millrace::sim
