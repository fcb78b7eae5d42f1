#include "broker/warden.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <vector>

namespace millrace::broker {
namespace {

using Lack = RequestMemory::Lack;
using Phase = Tenant::Phase;

constexpr size_t kPublishStep = 64 << 10;
constexpr io::Millis kLongestRound{250};
// Memory is freed on any thread, so those who wait for it look again this often.
constexpr io::Millis kWakeInterval{5};

// A request or reply must end, or move this much, in each connections.max.stall.ms;
constexpr size_t kStallBytes = 64 << 10;
// and while others wait for memory, this much in this time.
constexpr size_t kHurryBytes = 256 << 10;
constexpr io::Millis kHurryTime{1000};

// Closing a connection that holds less would not help.
constexpr size_t kWorthEvicting = 4 << 10;
constexpr size_t kWorthEvictingPoll = 64 << 10;

}  // namespace

void Tenant::move_out() {
  if (warden_ == nullptr) return;
  set_wait(std::nullopt);
  return_pass();
  count(0);
  counted_buffer_ = 0;
  warden_->watched_.erase(std::exchange(number_, 0));
  warden_ = nullptr;
}

void Tenant::count(size_t held) {
  warden_->tenants_hold_ += held - std::exchange(held_, held);
  warden_->publish();
}

void Tenant::report(size_t held, Phase phase) {
  count(held);
  counted_buffer_ = buffer_size();
  phase_ = phase;
  if (phase != Phase::receiving) set_wait(std::nullopt);
  if (number_ == 0 && needs_watching()) be_watched();
  if (warden_->receive_buffer_.pinned() > 0) warden_->start_rounds();
  if (number_ != 0 && held > RequestMemory::kFreeBuffer && !exempt_) warden_->shed();
}

bool Tenant::needs_watching() const {
  return phase_ == Phase::receiving || phase_ == Phase::sending ||
         (held_ > RequestMemory::kSmallFrame && !exempt_);
}

void Tenant::be_watched() {
  number_ = ++warden_->numbered_;
  warden_->watched_.emplace(number_, this);
  restart_paces();
  warden_->start_rounds();
}

void Tenant::note_whole_request() {
  restart_paces();
  receives_large_ = false;
  counted_buffer_ = 0;
  return_pass();
}

void Tenant::note_all_sent() { restart_paces(); }

void Tenant::return_pass() {
  if (std::exchange(has_pass_, false)) warden_->memory_.return_pass();
}

bool Tenant::is_short() const { return !exempt_ && !warden_->memory_.budget()->plentiful(); }

size_t Tenant::grant(size_t size, size_t least, size_t most) {
  RequestMemory& memory = warden_->memory_;
  receives_large_ = size > RequestMemory::kOrdinaryFrame;
  size_t capacity = exempt_ ? most : memory.grant(size, counted_buffer_, least, most, has_pass_);
  if (capacity == 0 && receives_large_ && !has_pass_ && memory.take_pass()) {
    has_pass_ = true;
    capacity = memory.grant(size, counted_buffer_, least, most, true);
  }
  if (capacity == 0) {
    set_wait(Wait{receives_large_ && !has_pass_ ? Lack::pass : Lack::memory, has_pass_ ? 0 : size});
    return 0;
  }
  if (wait_) restart_paces();
  set_wait(std::nullopt);
  count(held_ - std::exchange(counted_buffer_, capacity) + capacity);
  return capacity;
}

void Tenant::set_wait(std::optional<Wait> wait) {
  if (wait_) {
    warden_->waiting_.erase({wait_->rank, number_});
    warden_->memory_.count_waiters(wait_->lack, -1);
  }
  wait_ = wait;
  if (!wait_) return;
  if (number_ == 0) be_watched();
  warden_->waiting_.emplace(std::pair(wait_->rank, number_), this);
  warden_->memory_.count_waiters(wait_->lack, 1);
  if (!warden_->next_wake_.pending())
    warden_->next_wake_.start(kWakeInterval, [warden = warden_] { warden->wake_waiters(); });
}

Warden::Warden(RequestMemory& memory, io::Millis longest_stall)
    : memory_(memory),
      longest_stall_(longest_stall),
      round_time_(std::clamp(longest_stall / 4, io::Millis(1), kLongestRound)),
      rounds_to_stall_((longest_stall + round_time_ - io::Millis(1)) / round_time_),
      rounds_to_hurry_(kHurryTime / round_time_),
      published_(memory.budget(), 0) {
  receive_buffer_.count_pinned();
}

void Warden::publish() {
  const size_t now = held();
  if (now == 0 || now >= published_.size() + kPublishStep || now + kPublishStep <= published_.size())
    published_.resize(now);
}

void Warden::start_rounds() {
  if (!next_round_.pending()) next_round_.start(round_time_, [this] { make_round(); });
}

// Rounds are counted, not time, so that nobody is blamed for a loop that was held up.
void Warden::make_round() {
  receive_buffer_.sweep();
  publish();
  for (auto next = watched_.begin(); next != watched_.end();) {
    const auto [number, tenant] = *next;
    if (!tenant->needs_watching()) {
      watched_.erase(std::exchange(tenant->number_, 0));
    } else if (tenant->phase_ == Phase::working) {
      tenant->restart_paces();
    } else {
      // A socket takes more well before it says so.
      if (tenant->phase_ == Phase::sending && complaint_about(*tenant)) tenant->resume();
      if (watched_.contains(number)) judge(*tenant);
    }
    next = watched_.upper_bound(number);
  }
  shed();
  if (!watched_.empty() || receive_buffer_.pinned() > 0) start_rounds();
}

void Warden::judge(Tenant& tenant) {
  const bool accused = complaint_about(tenant).has_value();
  tenant.stall_.count(tenant.moved_, tenant.phase_ == Phase::polling ? 0 : kStallBytes);
  tenant.hurry_.count(tenant.moved_, tenant.wait_ ? 0 : kHurryBytes);
  if (!accused) return;
  if (const std::optional<std::string> complaint = complaint_about(tenant)) tenant.evict(*complaint);
}

std::optional<std::string> Warden::complaint_about(const Tenant& tenant) const {
  if (tenant.phase_ == Phase::working) return std::nullopt;
  const bool polling = tenant.phase_ == Phase::polling;
  const char* fault = polling                           ? "its request waits for long"
                      : tenant.phase_ == Phase::sending ? "it does not read its replies"
                                                        : "its request has stalled";
  if (tenant.stall_.rounds >= rounds_to_stall_ && !polling) {
    return fmt::format("{}, and connections.max.stall.ms is {}",
                       tenant.wait_ ? "its request found no room in queued.max.request.bytes" : fault,
                       longest_stall_.count());
  }
  if (tenant.exempt_ || tenant.wait_ || !is_slow(tenant)) return std::nullopt;
  const bool wanted =
      memory_.is_awaited(Lack::memory) || (tenant.receives_large_ && memory_.is_awaited(Lack::pass));
  if (!wanted || tenant.held_ < (polling ? kWorthEvictingPoll : kWorthEvicting)) return std::nullopt;
  return fmt::format("{} and holds {} bytes, while others wait for room in queued.max.request.bytes", fault,
                     tenant.held_);
}

// Smallest first, until one has to go on waiting. The pass may be stuck without holding up the rest.
void Warden::wake_waiters() {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto [key, tenant] = *next;
    tenant->resume();
    if (key.first > 0 && waiting_.contains(key)) break;
    next = waiting_.upper_bound(key);
  }
  if (!waiting_.empty()) next_wake_.start(kWakeInterval, [this] { wake_waiters(); });
}

// Small requests and the replies to them never wait, so they can overrun the budget.
void Warden::shed() {
  if (!memory_.is_spent() || held() <= memory_.loop_share()) return;
  std::vector<Tenant*> holders;
  for (Tenant* tenant : watched_ | std::views::values) {
    if (!tenant->exempt_ && tenant->held_ >= kWorthEvicting) holders.push_back(tenant);
  }
  std::ranges::sort(holders, std::greater(), [this](const Tenant* tenant) {
    return std::tuple(is_slow(*tenant), tenant->held_, tenant->number_);
  });
  const io::MemoryBudget& budget = *memory_.budget();
  for (Tenant* tenant : holders) {
    if (budget.used() <= budget.limit() / 16 * 15 || held() <= memory_.loop_share()) return;
    tenant->evict(fmt::format("it holds {} bytes, and all {} of queued.max.request.bytes are in use",
                              tenant->held_, budget.limit()));
  }
}

}  // namespace millrace::broker
