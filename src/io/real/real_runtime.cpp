#include "io/real/real_runtime.h"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include <pthread.h>

#include "io/real/epoll_loop.h"
#include "io/real/posix_disk.h"
#include "io/real/system.h"
#include "io/real/tcp_network.h"
#include "io/real/thread_pool.h"
#include "io/real/zookeeper_client.h"

namespace millrace::io {
namespace {

// Pool threads mostly wait for the disk, so there are more of them than cores.
size_t pool_size(size_t loop_count) { return std::max<size_t>(8, 2 * loop_count); }

// The scope may end only after this frame has, so the signal is posted.
Task<> run_then_signal(Task<> task, std::promise<void> finished) {
  co_await task;
  Loop::current()->post([finished = std::move(finished)]() mutable { finished.set_value(); });
}

}  // namespace

struct RealRuntime::Parts {
  explicit Parts(size_t loop_count) : pool(pool_size(loop_count)) {
    while (loops.size() < loop_count) loops.emplace_back(EpollLoop::Manner::cooperative);
  }

  SystemClock clock;
  SystemRandom random;
  PosixDisk disk;
  ThreadPool pool;
  ThreadPool lookups{4};  // Apart, so that a failover never waits behind the disk for a name.
  TcpNetwork network{lookups};
  RealZooKeeperConnector zookeeper{lookups};
  EpollLoop control;
  std::deque<EpollLoop> loops;
  Runtime runtime{clock, random, disk, network, pool, control, {}, &zookeeper};
  std::vector<std::pair<EpollLoop*, std::thread>> threads;

  void start(EpollLoop& loop, std::string name) {
    threads.emplace_back(&loop, [&loop, name = std::move(name)] {
      pthread_setname_np(pthread_self(), name.c_str());
      loop.run();
    });
  }
};

RealRuntime::RealRuntime(size_t loop_count) : parts_(std::make_unique<Parts>(loop_count)) {
  parts_->start(parts_->control, "control");
  for (EpollLoop& loop : parts_->loops) {
    parts_->start(loop, fmt::format("loop-{}", parts_->runtime.loops.size()));
    parts_->runtime.loops.push_back(&loop);
  }
}

RealRuntime::~RealRuntime() {
  parts_->pool.stop();
  parts_->lookups.stop();
  for (auto& [loop, thread] : parts_->threads) {
    loop->stop();
    thread.join();
  }
  // Destroying one piece of work may post another.
  for (bool dropped = true; dropped;) {
    dropped = parts_->pool.drop_pending();
    dropped = parts_->lookups.drop_pending() || dropped;
    for (auto& [loop, thread] : parts_->threads) dropped = loop->drop_pending() || dropped;
  }
}

Runtime& RealRuntime::get() { return parts_->runtime; }

void RealRuntime::block_on(Loop& loop, Task<> task) {
  Scope scope;
  std::promise<void> finished;
  const std::future<void> waiter = finished.get_future();
  loop.post([&] { scope.spawn(run_then_signal(std::move(task), std::move(finished))); });
  waiter.wait();
}

}  // namespace millrace::io
