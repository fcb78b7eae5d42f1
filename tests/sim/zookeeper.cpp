#include "sim/zookeeper.h"

#include <algorithm>
#include <map>
#include <set>

#include "sim/zookeeper_tree.h"

namespace millrace::sim {
namespace {

using Client = io::ZooKeeper;

constexpr io::Millis kTick(50);

// One client and its session, as the ensemble sees them. It outlives a client that crashes.
struct Link {
  int32_t node = 0;
  io::ZooKeeperOptions options;
  io::Loop* loop = nullptr;
  io::Callback on_event;
  bool listening = true;  // False once the client is destroyed or crashed.

  int64_t session = 0;      // 0 while there is none.
  uint64_t connection = 0;  // Rises when one ends, which voids what is in flight on it.
  bool connected = false;   // As the client believes.
  io::Instant last_heard;
  io::Instant last_arrival;  // These two keep each direction in order.
  io::Instant last_reply;
  int64_t seen = 0;  // The write that its reads are at least as new as.
  std::set<std::string> watches;
  std::map<int64_t, std::move_only_function<void(const Error&)>> waiting;
};

using LinkPtr = std::shared_ptr<Link>;

}  // namespace

class SimZooKeeper::Ensemble {
 public:
  Ensemble(io::Clock& clock, io::Random& random, io::Loop& timeline)
      : clock_(clock), random_(random), timeline_(timeline) {}

  io::ZooKeeperConnector& connector(int32_t node) {
    return connectors_.try_emplace(node, *this, node).first->second;
  }

  void set_down(bool down) {
    if (std::exchange(down_, down) == down) return;
    for (const LinkPtr& link : links_) {
      disconnect(link);
      link->last_heard = clock_.now();
    }
  }

  void set_cut(int32_t node, bool cut) {
    if (cut) cut_.insert(node);
    // What the silence swallowed is never delivered, so that connection cannot go on.
    if (!cut && cut_.erase(node) > 0) for_node(node, [&](const LinkPtr& link) { disconnect(link); });
  }

  void expire_session(int32_t node) {
    for_node(node, [&](const LinkPtr& link) {
      end_session(*link);
      disconnect(link);
    });
  }

  void crash(int32_t node) {
    for_node(node, [](const LinkPtr& link) { silence(*link); });
  }

  void roll_back(int64_t point) {
    tree.roll_back(point);
    commit_times_.resize(static_cast<size_t>(tree.now()));
    for (const LinkPtr& link : links_) {
      link->session = 0;
      disconnect(link);
    }
    commit(tree.without_ephemerals(std::nullopt));
  }

  Behaviour behaviour;
  ZooKeeperTree tree;
  bool lose_next_reply = false;

 private:
  class Handle final : public Client {
   public:
    Handle(Ensemble& ensemble, LinkPtr link) : ensemble_(ensemble), link_(std::move(link)) {}
    ~Handle() override { ensemble_.close(link_); }

    bool connected() const override { return link_->connected; }

    io::Future<Result<std::optional<Node>>> get(std::string path, Watch watch) override {
      return ensemble_.call<std::optional<Node>>(
          link_, [&ensemble = ensemble_, path = std::move(path), watch](const LinkPtr& link) {
            return ensemble.get(link, path, watch);
          });
    }

    io::Future<Result<std::vector<std::string>>> children(std::string path) override {
      return ensemble_.call<std::vector<std::string>>(
          link_, [&ensemble = ensemble_, path = std::move(path)](const LinkPtr& link) {
            return ensemble.children(*link, path);
          });
    }

    io::Future<Result<std::optional<Rejection>>> multi(std::vector<Operation> operations) override {
      using Outcome = std::optional<Rejection>;
      if (auto fits = check_size(operations); !fits) return io::ready<Result<Outcome>>(fail(fits.error()));
      return ensemble_.call<Outcome>(
          link_, [&ensemble = ensemble_, operations = std::move(operations)](const LinkPtr& link) {
            return ensemble.multi(link, operations);
          });
    }

    io::Future<Result<>> make_private(std::string path) override {
      return ensemble_.call<void>(link_,
                                  [&ensemble = ensemble_, path = std::move(path)](const LinkPtr& link) {
                                    return ensemble.make_private(*link, path);
                                  });
    }

   private:
    Ensemble& ensemble_;
    LinkPtr link_;
  };

  struct Connector final : io::ZooKeeperConnector {
    Connector(Ensemble& owner, int32_t number) : ensemble(owner), node(number) {}

    std::unique_ptr<Client> open(io::ZooKeeperOptions options, io::Callback on_event) override {
      return ensemble.open(
          std::make_shared<Link>(node, std::move(options), io::Loop::current(), std::move(on_event)));
    }

    Ensemble& ensemble;
    int32_t node;
  };

  template <typename Work>
  void for_node(int32_t node, Work work) {
    for (const LinkPtr& link : links_) {
      if (link->node == node) work(link);
    }
  }

  template <typename Work>
  void after(io::Duration delay, Work work) {
    timeline_.schedule(delay, [alive = std::weak_ptr(alive_), work = std::move(work)]() mutable {
      if (!alive.expired()) work();
    });
  }

  io::Duration up_to(io::Duration most) {
    return io::Duration(random_.below(static_cast<uint64_t>(most.count()) + 1));
  }

  // Runs `work` at the other end, unless the connection ends or falls silent first.
  template <typename Work>
  void travel(const LinkPtr& link, io::Instant& previous, Work work) {
    previous = std::max(previous, clock_.now() + up_to(behaviour.max_latency));
    after(previous - clock_.now(),
          [this, link, connection = link->connection, work = std::move(work)]() mutable {
            if (link->connection == connection && reaches(*link)) work();
          });
  }

  bool reaches(const Link& link) const { return !down_ && !cut_.contains(link.node); }

  std::unique_ptr<Client> open(const LinkPtr& link) {
    links_.push_back(link);
    after(up_to(behaviour.max_latency), [this, link] { tick(link); });
    return std::make_unique<Handle>(*this, link);
  }

  void close(const LinkPtr& link) {
    if (link->listening && link->connected)
      travel(link, link->last_arrival, [this, link] { end_session(*link); });
    silence(*link);
  }

  static void silence(Link& link) {
    link.listening = false;
    link.waiting.clear();
  }

  // Stands for pings, reconnection and the server's expiry of sessions.
  void tick(const LinkPtr& link) {
    const io::Duration quiet = clock_.now() - link->last_heard;
    if (link->listening && reaches(*link)) {
      link->last_heard = clock_.now();
      if (!link->connected) connect(link);
    } else {
      if (link->connected && quiet > link->options.session_timeout * 2 / 3) disconnect(link);
      if (!down_ && quiet > link->options.session_timeout) end_session(*link);
    }
    if (link->listening || link->session != 0) {
      after(kTick, [this, link] { tick(link); });
    } else {
      std::erase(links_, link);
    }
  }

  void connect(const LinkPtr& link) {
    // Starting a session is a write.
    if (link->session == 0) {
      link->session = ++last_id_;
      link->seen = tree.now();
    }
    link->connected = true;
    notify(link);
  }

  void disconnect(const LinkPtr& link) {
    ++link->connection;
    link->watches.clear();
    for (auto& [id, refuse] : std::exchange(link->waiting, {}))
      refuse({Errc::connection_closed, "connection loss"});
    if (std::exchange(link->connected, false)) notify(link);
  }

  void end_session(Link& link) {
    if (link.session != 0) commit(tree.without_ephemerals(std::exchange(link.session, 0)));
  }

  static void notify(const LinkPtr& link) {
    if (!link->listening) return;
    link->loop->post([link] {
      if (link->listening) link->on_event();
    });
  }

  template <typename T, typename Serve>
  io::Future<Result<T>> call(const LinkPtr& link, Serve serve) {
    auto promise = std::make_shared<io::Promise<Result<T>>>();
    auto future = promise->future();
    if (!link->listening) return future;
    if (!link->connected) return io::ready<Result<T>>(fail(Errc::connection_closed, "not connected"));
    const int64_t id = ++last_id_;
    link->waiting.emplace(id, [promise](const Error& error) { promise->set(fail(error)); });
    after(link->options.call_timeout, [link, id] {
      if (auto late = link->waiting.extract(id)) late.mapped()({Errc::timed_out, "no answer"});
    });
    travel(link, link->last_arrival, [this, link, id, promise, serve = std::move(serve)] {
      if (link->session == 0) return;
      travel(link, link->last_reply, [link, id, promise, reply = serve(link)]() mutable {
        if (link->waiting.erase(id) > 0) promise->set(std::move(reply));
      });
    });
    return future;
  }

  int64_t view_of(Link& link) {
    const auto unseen =
        std::ranges::upper_bound(commit_times_, clock_.now() - up_to(behaviour.max_staleness));
    link.seen = std::max<int64_t>(link.seen, unseen - commit_times_.begin());
    return link.seen;
  }

  static std::unexpected<Error> denied() { return fail(Errc::unauthorized, "ZooKeeper denies access"); }

  Result<std::vector<std::string>> children(Link& link, const std::string& path) {
    if (!tree.admits(path, link.options)) return denied();
    return tree.children(path, view_of(link));
  }

  // It is no change to the data, so no watch fires.
  Result<> make_private(Link& link, const std::string& path) {
    if (!tree.admits(path, link.options)) return denied();
    if (const ZooKeeperTree::Node* node = tree.find(path, tree.now())) {
      tree.commit({{path, ZooKeeperTree::Node{node->data, node->version, node->owner, link.options.digest}}});
      commit_times_.push_back(clock_.now());
    }
    link.seen = tree.now();
    return {};
  }

  Result<std::optional<Client::Node>> get(const LinkPtr& link, const std::string& path, Client::Watch watch) {
    if (!tree.admits(path, link->options)) return denied();
    const int64_t view = view_of(*link);
    if (watch == Client::Watch::yes) link->watches.insert(path);
    if (tree.changed_after(path, view)) fire(link, path);
    const ZooKeeperTree::Node* node = tree.find(path, view);
    if (node == nullptr) return std::nullopt;
    return Client::Node{node->data, node->version, node->owner == link->session};
  }

  Result<std::optional<Client::Rejection>> multi(const LinkPtr& link,
                                                 const std::vector<Client::Operation>& operations) {
    for (const Client::Operation& operation : operations) {
      if (!tree.admits(operation, link->options)) return denied();
    }
    const bool broken = behaviour.broken_writes_per_thousand > 0 &&
                        random_.below(1000) < behaviour.broken_writes_per_thousand;
    const auto changes = tree.prepare(operations, link->session, link->options);
    const bool changes_something = changes && !changes->empty();
    if (changes_something && (!broken || random_.below(2) == 0)) commit(*changes);
    link->seen = tree.now();
    if (broken || (changes_something && std::exchange(lose_next_reply, false))) disconnect(link);
    return changes ? std::nullopt : std::optional(changes.error());
  }

  void commit(const ZooKeeperTree::Changes& changes) {
    if (changes.empty()) return;
    tree.commit(changes);
    commit_times_.push_back(clock_.now());
    for (const LinkPtr& link : links_) {
      for (const auto& [path, node] : changes) fire(link, path);
    }
  }

  // A watch fires when the client's own server has caught up, so a client that is told of a write can read
  // it.
  void fire(const LinkPtr& link, const std::string& path) {
    if (link->watches.erase(path) == 0) return;
    after(up_to(behaviour.max_staleness), [this, link, connection = link->connection, write = tree.now()] {
      if (link->connection != connection) return;
      link->seen = std::max(link->seen, write);
      travel(link, link->last_reply, [link] { notify(link); });
    });
  }

  io::Clock& clock_;
  io::Random& random_;
  io::Loop& timeline_;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();

  std::map<int32_t, Connector> connectors_;
  std::vector<LinkPtr> links_;
  std::vector<io::Instant> commit_times_;
  std::set<int32_t> cut_;
  bool down_ = false;
  int64_t last_id_ = 0;  // Of sessions and of calls.
};

SimZooKeeper::SimZooKeeper(io::Clock& clock, io::Random& random, io::Loop& timeline)
    : ensemble_(std::make_unique<Ensemble>(clock, random, timeline)) {}

SimZooKeeper::~SimZooKeeper() = default;

io::ZooKeeperConnector& SimZooKeeper::connector(int32_t node) { return ensemble_->connector(node); }
SimZooKeeper::Behaviour& SimZooKeeper::behaviour() { return ensemble_->behaviour; }
void SimZooKeeper::set_down(bool down) { ensemble_->set_down(down); }
void SimZooKeeper::set_cut(int32_t node, bool cut) { ensemble_->set_cut(node, cut); }
void SimZooKeeper::lose_next_reply() { ensemble_->lose_next_reply = true; }
void SimZooKeeper::expire_session(int32_t node) { ensemble_->expire_session(node); }
void SimZooKeeper::crash(int32_t node) { ensemble_->crash(node); }
int64_t SimZooKeeper::now() const { return ensemble_->tree.now(); }
void SimZooKeeper::roll_back(int64_t point) { ensemble_->roll_back(point); }

size_t SimZooKeeper::count_nodes(const std::string& prefix) const {
  return ensemble_->tree.paths(prefix, now()).size();
}

}  // namespace millrace::sim
