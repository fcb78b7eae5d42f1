#include "io/real/client_runtime.h"

#include <csignal>
#include <thread>

#include <pthread.h>

#include "io/real/epoll_loop.h"
#include "io/real/system.h"
#include "io/real/tcp_network.h"
#include "io/real/thread_pool.h"

namespace millrace::io {

struct ClientRuntime::Parts {
  SystemClock clock;
  SystemRandom random;
  ThreadPool lookups{4};
  TcpNetwork network{lookups};
  EpollLoop loop;
  std::thread thread;
};

ClientRuntime::ClientRuntime(const char* thread_name) : parts_(std::make_unique<Parts>()) {
  // A thread inherits its mask, so no signal can reach it before it could block them itself.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  parts_->thread = std::thread([&loop = parts_->loop, thread_name] {
    pthread_setname_np(pthread_self(), thread_name);
    loop.run();
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

ClientRuntime::~ClientRuntime() {
  parts_->loop.stop();
  parts_->thread.join();
  parts_->lookups.stop();
  // Destroying one piece of work may post another.
  while (parts_->lookups.drop_pending() || parts_->loop.drop_pending()) {
  }
}

Clock& ClientRuntime::clock() { return parts_->clock; }
Random& ClientRuntime::random() { return parts_->random; }
Network& ClientRuntime::network() { return parts_->network; }
Loop& ClientRuntime::loop() { return parts_->loop; }

}  // namespace millrace::io
