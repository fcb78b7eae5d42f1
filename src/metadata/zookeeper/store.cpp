#include "metadata/zookeeper/store.h"

#include <deque>

#include "metadata/zookeeper/writer.h"

namespace millrace::metadata {
namespace {

constexpr std::chrono::seconds kPollEvery(1);

class ZooKeeperStore final : public Store {
 public:
  ZooKeeperStore(io::Runtime& runtime, zookeeper::Address address, const ZooKeeperSettings& settings)
      : clock_(runtime.clock),
        session_(runtime, std::move(address), settings, [this] { on_event(); }),
        writer_(session_, presence_, runtime.random) {}

  io::Future<Result<Tail>> tail(Position after) override {
    unreported_ = false;
    return enqueue(zookeeper::read_tail(session_, after));
  }

  io::Future<io::Done> changed() override {
    if (std::exchange(unreported_, false)) return io::ready(io::Done());
    if (!poll_.pending()) poll_.start(kPollEvery, [this] { report_change(); });
    return watchers_.emplace_back().future();
  }

  bool reachable() const override { return session_.client().connected(); }

  io::Future<Result<ControllerEpoch>> claim(BrokerId controller, ControllerEpoch seen) override {
    return enqueue(writer_.claim(controller, seen));
  }

  void release() override { presence_.release(); }

  io::Future<Result<>> append(Entry entry) override { return enqueue(writer_.append(std::move(entry))); }

  io::Future<Result<>> save_snapshot(Snapshot snapshot) override {
    return enqueue(writer_.save_snapshot(std::move(snapshot)));
  }

 private:
  template <typename T>
  io::Future<Result<T>> enqueue(io::Task<Result<T>> call) {
    io::Promise<Result<T>> promise;
    auto future = promise.future();
    waiting_.push_back(answer(std::move(call), std::move(promise), clock_.now()));
    if (scope_.empty()) scope_.spawn(drain());
    return future;
  }

  template <typename T>
  io::Task<> answer(io::Task<Result<T>> call, io::Promise<Result<T>> promise, io::Instant asked) {
    session_.asked_at(asked);
    Result<> ready = co_await session_.make_tree_private();
    if (ready) ready = co_await writer_.settle();
    if (!ready) {
      promise.set(fail(ready.error()));
    } else {
      promise.set(co_await call);
    }
  }

  io::Task<> drain() {
    for (; !waiting_.empty(); waiting_.pop_front()) co_await waiting_.front();
  }

  void on_event() {
    presence_.check();
    unreported_ = true;
    report_change();
  }

  void report_change() {
    poll_.cancel();
    for (auto& watcher : std::exchange(watchers_, {})) watcher.set({});
  }

  io::Clock& clock_;
  zookeeper::Session session_;
  zookeeper::Presence presence_{session_};
  zookeeper::Writer writer_;

  bool unreported_ = false;  // An event since the last tail(), which the next changed() has to report.
  std::vector<io::Promise<io::Done>> watchers_;
  io::Timer poll_;
  std::deque<io::Task<>> waiting_;
  io::Scope scope_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_zookeeper_store(io::Runtime& runtime, const ZooKeeperSettings& settings) {
  MILLRACE_CHECK(runtime.zookeeper != nullptr);
  MILLRACE_TRY_VALUE(address, zookeeper::parse_address(settings.connect));
  return std::make_unique<ZooKeeperStore>(runtime, std::move(address), settings);
}

}  // namespace millrace::metadata
