#include "io/real/zookeeper_client.h"

#include <map>

#include "base/log.h"
#include "io/real/zookeeper_handle.h"

namespace millrace::io {
namespace {

using Event = ZooKeeperHandle::Event;

// Wherever it is dropped, a handle is closed on the pool.
struct CloseOnPool {
  Executor* pool = nullptr;

  void operator()(ZooKeeperHandle* handle) const {
    pool->post([owned = std::unique_ptr<ZooKeeperHandle>(handle)]() mutable { owned.reset(); });
  }
};

using HandlePtr = std::unique_ptr<ZooKeeperHandle, CloseOnPool>;

class Client final : public ZooKeeper {
 public:
  Client(Executor& pool, ZooKeeperOptions options, Callback on_event)
      : pool_(pool), options_(std::move(options)), on_event_(std::move(on_event)) {
    renew();
  }

  bool connected() const override { return connected_ && handle_ != nullptr; }

  Future<Result<std::optional<Node>>> get(std::string path, Watch watch) override {
    return call<std::optional<Node>>([&](auto reply) { handle_->get(path, watch, std::move(reply)); });
  }

  Future<Result<std::vector<std::string>>> children(std::string path) override {
    return call<std::vector<std::string>>([&](auto reply) { handle_->children(path, std::move(reply)); });
  }

  Future<Result<std::optional<Rejection>>> multi(std::vector<Operation> operations) override {
    using Outcome = std::optional<Rejection>;
    if (auto fits = check_size(operations); !fits) return ready<Result<Outcome>>(fail(fits.error()));
    return call<Outcome>([&](auto reply) { handle_->multi(operations, std::move(reply)); });
  }

  Future<Result<>> make_private(std::string path) override {
    return call<void>([&](auto reply) { handle_->make_private(path, std::move(reply)); });
  }

 private:
  struct Waiting {
    virtual ~Waiting() = default;

    Timer deadline;
  };

  template <typename T>
  struct WaitingFor final : Waiting {
    Promise<Result<T>> promise;
  };

  // Carries work from any thread to the client, unless that is gone by then.
  struct Mailbox {
    Loop* loop;
    std::weak_ptr<Client*> client;

    template <typename Work>
    void post(Work work) const {
      loop->post([client = client, work = std::move(work)]() mutable {
        if (const auto alive = client.lock()) work(**alive);
      });
    }
  };

  Mailbox mailbox() const { return {Loop::current(), self_}; }

  template <typename T, typename Send>
  Future<Result<T>> call(Send send) {
    if (!connected()) return ready<Result<T>>(fail(Errc::connection_closed, "not connected"));
    const uint64_t id = ++calls_made_;
    auto waiting = std::make_unique<WaitingFor<T>>();
    auto future = waiting->promise.future();
    waiting->deadline.start(options_.call_timeout,
                            [this, id] { finish<T>(id, fail(Errc::timed_out, "no answer")); });
    waiting_.emplace(id, std::move(waiting));
    send([mailbox = mailbox(), id](Result<T> result) {
      mailbox.post([id, result = std::move(result)](Client& client) mutable {
        client.finish<T>(id, std::move(result));
      });
    });
    return future;
  }

  template <typename T>
  void finish(uint64_t id, Result<T> result) {
    if (auto found = waiting_.extract(id)) {
      static_cast<WaitingFor<T>&>(*found.mapped()).promise.set(std::move(result));
    }
  }

  // Also when a handle has merely stayed disconnected. It learns of expiry only by reconnecting, servers
  // that were wiped or rolled back refuse it for good, and it may be skipping the one address that is up.
  void renew() {
    connected_ = false;
    handle_.reset();
    const uint64_t generation = ++generation_;
    pool_.post([mailbox = mailbox(), options = options_, generation, pool = &pool_] {
      auto opened = ZooKeeperHandle::open(options, [mailbox, generation](Event event) {
        mailbox.post([=](Client& client) { client.on_handle_event(generation, event); });
      });
      HandlePtr handle(opened.release(), {pool});
      mailbox.post([handle = std::move(handle)](Client& client) mutable { client.adopt(std::move(handle)); });
    });
  }

  void adopt(HandlePtr handle) {
    if (!handle) log::warn("no ZooKeeper host in {} resolves", options_.hosts);
    handle_ = std::move(handle);
    if (connected()) {
      on_event_();
    } else {
      renewal_.start(options_.session_timeout, [this] { renew(); });
    }
  }

  void on_handle_event(uint64_t generation, Event event) {
    if (generation != generation_) return;
    if (event == Event::connected) {
      if (std::exchange(complained_, false)) log::info("connected to ZooKeeper again");
      connected_ = true;
      renewal_.cancel();
    } else if (event != Event::node_changed) {
      const bool was_connected = std::exchange(connected_, false);
      if (was_connected && !std::exchange(complained_, true)) log::warn("lost the connection to ZooKeeper");
      // Without a handle yet, adopt() sets the timer.
      if (handle_ && (was_connected || event == Event::expired)) {
        renewal_.start(event == Event::expired ? Duration() : options_.session_timeout, [this] { renew(); });
      }
    }
    on_event_();
  }

  Executor& pool_;
  const ZooKeeperOptions options_;
  Callback on_event_;
  const std::shared_ptr<Client*> self_ = std::make_shared<Client*>(this);

  HandlePtr handle_;
  uint64_t generation_ = 0;  // Of the newest handle; earlier ones' events mean nothing.
  bool connected_ = false;
  bool complained_ = false;
  Timer renewal_;
  uint64_t calls_made_ = 0;
  std::map<uint64_t, std::unique_ptr<Waiting>> waiting_;
};

}  // namespace

std::unique_ptr<ZooKeeper> RealZooKeeperConnector::open(ZooKeeperOptions options, Callback on_event) {
  return std::make_unique<Client>(pool_, std::move(options), std::move(on_event));
}

}  // namespace millrace::io
