#include "cli/pipes/perf_run.h"

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include <millrace/producer.h>

#include "cli/kit/progress.h"
#include "cli/kit/stop.h"
#include "cli/kit/text.h"
#include "cli/pipes/topic_reader.h"
#include "io/real/system.h"
#include "io/real/thread_pool.h"

namespace millrace::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// More than a batch holds, so that compression gains nothing.
constexpr size_t kNoiseBytes = 1024 * 1024;
constexpr auto kGlance = 100ms;
// Once all is sent, the silence after which the missing records are taken for lost.
constexpr auto kLongestSilence = 15s;

struct Stamp {
  uint64_t run;
  Clock::time_point due;
};
static_assert(sizeof(Stamp) == kSmallestPerfRecord);

std::string make_noise(size_t size) {
  io::SystemRandom random;
  std::vector<uint64_t> words(size / sizeof(uint64_t) + 1);
  for (uint64_t& word : words) word = random.next();
  return {reinterpret_cast<const char*>(words.data()), size};
}

// The main thread sends, the producer's thread counts what is stored, and a third reads.
class Run {
 public:
  explicit Run(const PerfPlan& plan) : plan_(plan) {
    if (!plan.consumes) return;
    reader_.emplace(plan.settings, plan.topic);
    const Offsets ends = reader_->offsets_at(kEnd);
    reader_->start_at(plan.produces ? ends : reader_->offsets_at(kBeginning));
    if (!plan.produces) reader_->stop_at(ends);
  }

  PerfResult measure() {
    const auto size = static_cast<size_t>(plan_.record_bytes);
    const std::string noise = plan_.produces ? make_noise(kNoiseBytes + size) : "";
    began_ = Clock::now();
    reading_ = plan_.consumes;
    io::ThreadPool reading(1);
    if (plan_.consumes) {
      reading.post([this] {
        guarded([this] { plan_.produces ? read_own_records() : read_backlog(); });
        const std::lock_guard lock(mutex_);
        reading_ = false;
        changed_.notify_all();
      });
    }
    if (plan_.produces) guarded([&] { send_records(noise); });
    all_sent_ = true;
    while (!wait_until(Clock::now() + kGlance, [this] { return !reading_; })) show_progress();
    if (failed_) throw std::runtime_error(cause_);
    result_.produced.records = stored_;
    result_.produced.bytes = stored_ * plan_.record_bytes;
    result_.consumed.records = read_;
    return result_;
  }

 private:
  void send_records(std::string_view noise) {
    Producer producer(plan_.settings);
    std::string value(static_cast<size_t>(plan_.record_bytes), '\0');
    for (int64_t sent = 0; sent < plan_.records; ++sent) {
      const std::optional<Clock::time_point> due = await_turn(sent);
      if (!due) break;
      const Stamp stamp{run_, *due};
      noise.copy(value.data(), value.size(), static_cast<size_t>(sent) * value.size() % kNoiseBytes);
      std::memcpy(value.data(), &stamp, sizeof stamp);
      producer.send({.topic = plan_.topic, .value = value},
                    [this, due = *due](const Delivery& delivery) { count_delivery(delivery, due); });
      if (sent % 256 == 0) show_progress();
    }
    producer.close();
  }

  // At a fixed rate latency runs from when a record was due, so that a stall counts against all that it held
  // up. Nothing if the run is over.
  std::optional<Clock::time_point> await_turn(int64_t index) {
    Clock::time_point due = Clock::now();
    if (is_over(due)) return std::nullopt;
    if (!plan_.rate) return due;
    const std::chrono::duration<double> offset(static_cast<double>(index) / static_cast<double>(*plan_.rate));
    due = began_ + std::chrono::duration_cast<Clock::duration>(offset);
    for (Clock::time_point now; !is_over(due) && (now = Clock::now()) < due; show_progress()) {
      wait_until(std::min(due, now + kGlance), [this] { return failed_.load(); });
    }
    return is_over(due) ? std::nullopt : std::optional(due);
  }

  void count_delivery(const Delivery& delivery, Clock::time_point due) {
    if (delivery.error) return fail_with(delivery.error->what());
    const Clock::time_point now = Clock::now();
    result_.produced.latencies.add(now - due);
    result_.produced.elapsed = now - began_;
    ++stored_;
  }

  void read_own_records() {
    Clock::time_point heard = Clock::now();
    while (!failed_ && !(all_sent_ && (read_ >= stored_ || kit::stop_requested()))) {
      const RecordList records = reader_->next();
      const Clock::time_point now = Clock::now();
      for (const ConsumedRecord* record : records) {
        Stamp stamp{};
        if (!record->value || record->value->size() < sizeof stamp) continue;
        std::memcpy(&stamp, record->value->data(), sizeof stamp);
        if (stamp.run != run_) continue;
        result_.consumed.latencies.add(now - stamp.due);
        count_read(*record, now);
        heard = now;
      }
      if (!all_sent_) heard = now;
      if (now - heard > kLongestSilence) {
        return fail_with(fmt::format("{} of the records sent did not come back", stored_ - read_));
      }
    }
  }

  void read_backlog() {
    while (!reader_->finished() && read_ < plan_.records && !is_over(Clock::now())) {
      const RecordList records = reader_->next();
      const Clock::time_point now = Clock::now();
      for (const ConsumedRecord* record : records) {
        if (read_ < plan_.records) count_read(*record, now);
      }
    }
  }

  void count_read(const ConsumedRecord& record, Clock::time_point now) {
    result_.consumed.bytes += std::ssize(record.key.value_or("")) + std::ssize(record.value.value_or(""));
    result_.consumed.elapsed = now - began_;
    ++read_;
  }

  bool is_over(Clock::time_point time) const {
    if (failed_ || kit::stop_requested()) return true;
    return plan_.duration && std::chrono::floor<std::chrono::milliseconds>(time - began_) >= *plan_.duration;
  }

  void show_progress() {
    if (!progress_.due()) return;
    const double seconds = std::chrono::duration<double>(Clock::now() - began_).count();
    const auto pace = [seconds](int64_t count, std::string_view verb) {
      return fmt::format(", {} {} at {:.0f}/s", count, verb, static_cast<double>(count) / seconds);
    };
    progress_.show(fmt::format("{:.0f} s{}{}", seconds, plan_.produces ? pace(stored_, "produced") : "",
                               plan_.consumes ? pace(read_, "consumed") : ""));
  }

  void guarded(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      fail_with(error.what());
    }
  }

  void fail_with(std::string_view cause) {
    const std::lock_guard lock(mutex_);
    if (!failed_) cause_ = cause;
    failed_ = true;
    changed_.notify_all();
  }

  bool wait_until(Clock::time_point deadline, const std::function<bool()>& condition) {
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, deadline, condition);
  }

  const PerfPlan& plan_;
  const uint64_t run_ = io::SystemRandom().next();
  std::optional<TopicReader> reader_;
  Clock::time_point began_;
  kit::Progress progress_;
  PerfResult result_;  // Each half has one writer.
  std::atomic<int64_t> stored_ = 0;
  std::atomic<int64_t> read_ = 0;
  std::atomic<bool> all_sent_ = false;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool reading_ = false;
  std::string cause_;
};

}  // namespace

PerfResult run_perf(const PerfPlan& plan) { return Run(plan).measure(); }

}  // namespace millrace::cli
