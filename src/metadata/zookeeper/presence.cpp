#include "metadata/zookeeper/presence.h"

#include "metadata/zookeeper/format.h"

namespace millrace::metadata::zookeeper {

void Presence::hold(uint64_t token) {
  release();
  held_ = token;
  check();
}

void Presence::release() {
  if (const auto token = std::exchange(held_, std::nullopt)) disown(*token);
}

void Presence::disown(uint64_t token) {
  disowned_.push_back(token);
  check();
}

void Presence::check() {
  due_ = held_ || !disowned_.empty();
  if (due_ && scope_.empty()) scope_.spawn(run());
}

io::Task<> Presence::run() {
  // Reconnecting is an event, which starts this again.
  while (session_.client().connected() && std::exchange(due_, false)) {
    if (co_await mend()) continue;
    due_ = true;
    co_await io::sleep(io::Millis(100));
  }
}

io::Task<Result<>> Presence::mend() {
  io::ZooKeeper& client = session_.client();
  while (!disowned_.empty()) {
    MILLRACE_ZK_TRY(
        client.multi({{Operation::Kind::remove, session_.root() + presence_path(disowned_.front())}}));
    disowned_.erase(disowned_.begin());
  }
  if (!held_) co_return Result<>();
  const uint64_t token = *held_;
  const std::string path = session_.root() + presence_path(token);
  MILLRACE_ZK_TRY_VALUE(node, client.get(path, Watch::yes));
  if (node && node->ours) co_return Result<>();

  std::vector<Operation> operations{{Operation::Kind::check, session_.root() + fence_path(token)}};
  if (node) operations.push_back({Operation::Kind::remove, path});
  operations.push_back({Operation::Kind::create_ephemeral, path});
  MILLRACE_ZK_TRY_VALUE(rejection, client.multi(std::move(operations)));
  if (rejection && rejection->operation == 0 && held_ == token) release();
  co_return Result<>();
}

}  // namespace millrace::metadata::zookeeper
