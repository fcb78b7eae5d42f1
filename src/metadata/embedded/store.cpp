#include "metadata/embedded/store.h"

#include <deque>
#include <utility>

#include "metadata/embedded/log_file.h"
#include "metadata/image_builder.h"

namespace millrace::metadata {
namespace {

using embedded::LogFile;

// Runs calls on the pool, one at a time and in order. The queue belongs to the callers' loop.
class CallQueue : public std::enable_shared_from_this<CallQueue> {
 public:
  CallQueue(io::Executor& pool, LogFile file) : pool_(pool), file_(std::move(file)) {}

  template <typename Work>
  auto run(Work work) {
    io::Promise<std::invoke_result_t<Work&, LogFile&>> promise;
    auto future = promise.future();
    waiting_.emplace_back([work = std::move(work), promise = std::move(promise)](LogFile& file) mutable {
      promise.set(work(file));
    });
    if (!running_) run_next();
    return future;
  }

 private:
  void run_next() {
    running_ = !waiting_.empty();
    if (!running_) return;
    auto call = std::move(waiting_.front());
    waiting_.pop_front();
    pool_.post([self = shared_from_this(), call = std::move(call), home = io::Loop::current()]() mutable {
      call(self->file_);
      home->post([self = std::move(self)] { self->run_next(); });
    });
  }

  io::Executor& pool_;
  LogFile file_;
  std::deque<std::move_only_function<void(LogFile&)>> waiting_;
  bool running_ = false;
};

class EmbeddedStore final : public Store {
 public:
  EmbeddedStore(io::Executor& pool, LogFile file)
      : calls_(std::make_shared<CallQueue>(pool, std::move(file))) {}

  io::Future<Result<Tail>> tail(Position after) override {
    return calls_->run([=](LogFile& file) { return file.tail(after); });
  }

  // No other process writes here.
  io::Future<io::Done> changed() override { return io::Promise<io::Done>().future(); }
  bool reachable() const override { return true; }
  void release() override {
    calls_->run([](LogFile& file) {
      file.release();
      return io::Done();
    });
  }

  io::Future<Result<ControllerEpoch>> claim(BrokerId controller, ControllerEpoch seen) override {
    return calls_->run([=](LogFile& file) { return file.claim(controller, seen); });
  }

  io::Future<Result<>> append(Entry entry) override {
    return calls_->run(
        [entry = std::move(entry)](LogFile& file) mutable { return file.append(std::move(entry)); });
  }

  io::Future<Result<>> save_snapshot(Snapshot snapshot) override {
    return calls_->run(
        [snapshot = std::move(snapshot)](LogFile& file) { return file.save_snapshot(snapshot); });
  }

 private:
  std::shared_ptr<CallQueue> calls_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_embedded_store(io::Disk& disk, io::Executor& pool,
                                                   const std::string& data_folder, BrokerId node) {
  if (is_member_folder(disk, data_folder)) {
    return fail(Errc::invalid_config, "{} belongs to a member of a cluster: set zookeeper.connect",
                data_folder);
  }
  MILLRACE_TRY_VALUE(file, LogFile::open(disk, data_folder, node));
  return std::make_unique<EmbeddedStore>(pool, std::move(file));
}

bool is_single_node_folder(io::Disk& disk, const std::string& data_folder) {
  return disk.exists(data_folder + "/metadata/log");
}

Result<ViewFile> read_embedded_store(io::Disk& disk, const std::string& data_folder) {
  MILLRACE_TRY_VALUE(log, LogFile::inspect(disk, data_folder));
  View view{log.last()->position(), log.last()->epoch};
  MILLRACE_TRY_VALUE(image, replay(Image(), {std::move(log.snapshot), std::move(log.entries)}));
  view.image = std::make_shared<const Image>(std::move(image));
  return ViewFile{log.node, std::move(view)};
}

Result<> retire_embedded_store(io::Disk& disk, const std::string& data_folder) {
  const std::string folder = data_folder + "/metadata";
  MILLRACE_TRY(disk.rename(folder + "/log", folder + "/log.migrated"));
  return disk.sync_folder(folder);
}

}  // namespace millrace::metadata
