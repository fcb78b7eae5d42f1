#include "sim/world.h"

#include "sim/network.h"

namespace millrace::sim {

class SimWorld::SimLoop final : public io::Loop {
 public:
  explicit SimLoop(SimWorld& world) : world_(world) {}

  static io::Loop* enter(io::Loop* loop) { return std::exchange(current_, loop); }

  void post(io::Callback work) override { schedule({}, std::move(work)); }
  TimerId schedule(io::Duration delay, io::Callback work) override {
    return world_.enqueue(delay, this, std::move(work));
  }
  void cancel(TimerId timer) override { const auto dropped = world_.events_.extract(timer); }

 private:
  SimWorld& world_;
};

// Each job takes up to a millisecond, so jobs overtake each other.
class SimWorld::SimPool final : public io::Executor {
 public:
  explicit SimPool(SimWorld& world) : world_(world) {}

  void post(io::Callback work) override {
    world_.enqueue(std::chrono::microseconds(1 + world_.below(1000)), nullptr, std::move(work));
  }

 private:
  SimWorld& world_;
};

SimWorld::SimWorld(uint64_t seed, size_t loop_count)
    : generator_(seed),
      pool_(std::make_unique<SimPool>(*this)),
      disk_(*this),
      network_(std::make_unique<SimNetwork>(*this)) {
  std::vector<io::Loop*> loops;
  for (size_t i = 0; i <= loop_count; ++i) {
    loops.push_back(loops_.emplace_back(std::make_unique<SimLoop>(*this)).get());
  }
  loops.pop_back();
  runtime_ = std::make_unique<io::Runtime>(*this, *this, disk_, *network_, *pool_, *loops_.back(), loops);
  SimLoop::enter(loops.front());
}

SimWorld::~SimWorld() {
  drop_pending();
  SimLoop::enter(nullptr);
}

int64_t SimWorld::wall_ms() const {
  constexpr int64_t kStart = 1'700'000'000'000;
  return kStart + std::chrono::duration_cast<io::Millis>(now_.time_since_epoch()).count();
}

io::Loop::TimerId SimWorld::enqueue(io::Duration delay, io::Loop* loop, io::Callback work) {
  const io::Loop::TimerId id{now_ + std::max(delay, io::Duration::zero()), ++sequence_};
  events_.emplace(id, Event{loop, std::move(work)});
  return id;
}

bool SimWorld::step(io::Instant limit) {
  if (events_.empty() || events_.begin()->first.deadline > limit) return false;
  auto event = events_.extract(events_.begin());
  now_ = event.key().deadline;
  io::Loop* caller = SimLoop::enter(event.mapped().loop);
  event.mapped().work();
  event = {};
  SimLoop::enter(caller);
  return true;
}

void SimWorld::run_for(io::Duration duration) {
  const io::Instant end = now_ + duration;
  while (step(end)) {
  }
  now_ = end;
}

bool SimWorld::run_until(const std::function<bool()>& condition, io::Duration limit) {
  const io::Instant end = now_ + limit;
  while (!condition()) {
    if (!step(end)) return false;
  }
  return true;
}

void SimWorld::drop_pending() {
  while (!events_.empty()) const auto dropped = events_.extract(events_.begin());
}

}  // namespace millrace::sim
