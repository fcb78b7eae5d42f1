// The client for anything that speaks Kafka's protocol. It cannot tell one broker from another.
#include <array>
#include <deque>
#include <map>
#include <utility>

#include <librdkafka/rdkafka.h>

#include "client.h"
#include "support.h"

namespace millrace::bench {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr std::int16_t kFetchKey = 1;
constexpr int kPatienceMs = static_cast<int>(std::chrono::milliseconds(kPatience).count());

// Those that say how to connect are for consumers too.
void add_given_settings(Settings& settings, const Target& target, rd_kafka_type_t type) {
  for (const std::string_view setting : target.producer_settings) {
    const auto equals = setting.find('=');
    if (equals == std::string_view::npos) fail("'{}' is not of the form name=value", setting);
    if (type == RD_KAFKA_PRODUCER || setting.starts_with("security.") || setting.starts_with("ssl."))
      settings[std::string(setting.substr(0, equals))] = setting.substr(equals + 1);
  }
}

// One librdkafka instance: one connection.
class Handle {
 public:
  Handle(rd_kafka_type_t type, const Target& target, Settings settings, void* owner,
         rd_kafka_interceptor_f_on_new_t* add_interceptors)
      : topic_name_(target.topic) {
    add_given_settings(settings, target, type);
    settings["bootstrap.servers"] = fmt::format("127.0.0.1:{}", target.port);
    settings["socket.nagle.disable"] = "true";
    settings["log_level"] = "3";
    std::array<char, 512> error{};
    rd_kafka_conf_t* conf = rd_kafka_conf_new();
    for (const auto& [name, value] : settings) {
      if (rd_kafka_conf_set(conf, name.c_str(), value.c_str(), error.data(), error.size()) != 0) {
        fail("{}", error.data());
      }
    }
    rd_kafka_conf_interceptor_add_on_new(conf, "bench", add_interceptors, owner);
    client_ = rd_kafka_new(type, conf, error.data(), error.size());
    if (client_ == nullptr) fail("{}", error.data());
    topic_ = rd_kafka_topic_new(client_, topic_name_.c_str(), nullptr);
  }

  rd_kafka_t* client() const { return client_; }
  rd_kafka_topic_t* topic() const { return topic_; }

  // Also waits for a new partition to get its leader.
  std::int64_t end_offset(std::uint32_t partition) const {
    const auto deadline = Clock::now() + kPatience;
    for (;;) {
      const rd_kafka_metadata_t* metadata = nullptr;
      auto error = rd_kafka_metadata(client_, 0, topic_, &metadata, kPatienceMs);
      if (error == 0) rd_kafka_metadata_destroy(metadata);
      std::int64_t start = 0;
      std::int64_t end = 0;
      error = rd_kafka_query_watermark_offsets(client_, topic_name_.c_str(), static_cast<int>(partition),
                                               &start, &end, kPatienceMs);
      if (error == 0) return end;
      if (Clock::now() > deadline) fail("{}-{}: {}", topic_name_, partition, rd_kafka_err2str(error));
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

 private:
  std::string topic_name_;
  rd_kafka_t* client_ = nullptr;
  rd_kafka_topic_t* topic_ = nullptr;
};

class Producer {
 public:
  Producer(const Target& target, const Shape& shape, std::uint32_t connection, Tally& tally)
      : shape_(shape),
        connection_(connection),
        tally_(tally),
        messages_(shape.batch_records),
        keys_(shape.batch_records),
        handle_(RD_KAFKA_PRODUCER, target, own_settings(), this, add_interceptors) {
    // Between them, the producers ask about every partition.
    for (auto at = connection; at < std::max(shape.partitions, shape.connections); at += shape.connections) {
      if (handle_.end_offset(at % shape.partitions) != 0) fail("{} is not empty", target.topic);
    }
  }

  void send_batch(Stamp stamp) {
    for (auto key = keys_.begin(); rd_kafka_message_t & message : messages_) {
      auto* record = static_cast<char*>(rd_kafka_mem_malloc(nullptr, shape_.record_bytes));
      write_record(stamp, {record, shape_.record_bytes}, shape_.content);
      message = {.payload = record, .len = shape_.record_bytes};
      if (shape_.keyed) {
        *key = key_of(stamp);
        message.key = &*key++;
        message.key_len = kKeyBytes;
      }
      ++stamp.sequence;
    }
    const int count = static_cast<int>(messages_.size());
    const int partition = static_cast<int>(shape_.partition_of(stamp.stream));
    if (rd_kafka_produce_batch(handle_.topic(), partition, RD_KAFKA_MSG_F_FREE, messages_.data(), count) !=
        count) {
      fail("librdkafka refused a record: {}", rd_kafka_err2str(messages_.back().err));
    }
  }

 private:
  // No retries, so that a broker's error fails the run. The tally bounds the queue.
  static Settings own_settings() { return {{"retries", "0"}, {"queue.buffering.max.messages", "10000000"}}; }

  static rd_kafka_resp_err_t add_interceptors(rd_kafka_t* client, const rd_kafka_conf_t*, void* self, char*,
                                              std::size_t) {
    return rd_kafka_interceptor_add_on_acknowledgement(client, "bench", on_acknowledgement, self);
  }

  // Runs on the connection's own thread, where a delivery report would need a polling thread for each.
  static rd_kafka_resp_err_t on_acknowledgement(rd_kafka_t*, rd_kafka_message_t* message, void* opaque) {
    if (message->err != 0) fail("a record was not stored: {}", rd_kafka_err2str(message->err));
    const auto& self = *static_cast<Producer*>(opaque);
    Stamp stamp;
    std::memcpy(&stamp, message->payload, sizeof stamp);
    const bool ends_batch = (stamp.sequence + 1) % self.shape_.batch_records == 0;
    if (ends_batch) self.tally_.batch_acknowledged(self.connection_, stamp.intended);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  const Shape shape_;
  const std::uint32_t connection_;
  Tally& tally_;
  std::vector<rd_kafka_message_t> messages_;
  std::vector<std::uint64_t> keys_;  // librdkafka copies them.
  Handle handle_;
};

class Consumer {
 public:
  Consumer(const Target& target, const Shape& shape, int max_wait_ms)
      : partitions_(static_cast<int>(shape.partitions)),
        key_bytes_(shape.keyed ? kKeyBytes : 0),
        handle_(RD_KAFKA_CONSUMER, target, settings_for(max_wait_ms), this, add_interceptors),
        queue_(rd_kafka_queue_new(handle_.client())) {}

  std::int64_t end_offset(std::uint32_t partition) const { return handle_.end_offset(partition); }

  void start(const Schedule& bytes) {
    {
      const std::lock_guard lock(mutex_);
      schedule_ = bytes;
      received_ = 0;
    }
    for (int partition = 0; partition < partitions_; ++partition) {
      checked(rd_kafka_consume_start_queue(handle_.topic(), partition, 0, queue_), "starting to consume");
    }
  }

  void stop() {
    for (int partition = 0; partition < partitions_; ++partition) {
      checked(rd_kafka_consume_stop(handle_.topic(), partition), "ceasing to consume");
    }
  }

  // Checks the records that have arrived, waiting for the first, and shows each one's stamp to `seen`.
  // If `ends` are given, a partition's records from that offset on are passed over.
  template <typename Seen>
  void poll(RecordChecker& checker, Seen seen, std::span<const std::uint64_t> ends = {}) {
    auto take = [&](const rd_kafka_message_t& message) {
      if (message.err != 0) fail("a fetch failed: {}", rd_kafka_message_errstr(&message));
      if (!ends.empty() &&
          std::cmp_greater_equal(message.offset, ends[static_cast<std::size_t>(message.partition)]))
        return;
      const Stamp stamp = checker.check(static_cast<std::uint32_t>(message.partition),
                                        {static_cast<const char*>(message.payload), message.len});
      const std::uint64_t key = key_of(stamp);
      if (message.key_len != key_bytes_ ||
          (key_bytes_ > 0 && std::memcmp(message.key, &key, key_bytes_) != 0))
        fail("record {} of stream {} came back with another key", stamp.sequence, stamp.stream);
      seen(stamp);
    };
    const auto call = [](rd_kafka_message_t* message, void* f) {
      (*static_cast<decltype(take)*>(f))(*message);
    };
    checked(rd_kafka_consume_callback_queue(queue_, kPatienceMs, call, &take), "consuming");
  }

 private:
  static Settings settings_for(int max_wait_ms) {
    // librdkafka pauses for a second whenever its queue fills, so the queue must not.
    return {{"check.crcs", "true"},
            {"enable.auto.commit", "false"},
            {"auto.offset.reset", "error"},
            {"fetch.wait.max.ms", std::to_string(max_wait_ms)},
            {"queued.min.messages", "10000000"},
            {"queued.max.messages.kbytes", "2097151"}};
  }

  static rd_kafka_resp_err_t add_interceptors(rd_kafka_t* client, const rd_kafka_conf_t*, void* self, char*,
                                              std::size_t) {
    return rd_kafka_interceptor_add_on_response_received(client, "bench", on_response, self);
  }

  // librdkafka fetches ahead of its caller, so only holding up its connection's thread sets the broker's
  // pace.
  static rd_kafka_resp_err_t on_response(rd_kafka_t*, int, const char*, std::int32_t, std::int16_t api_key,
                                         std::int16_t, std::int32_t, std::size_t bytes, std::int64_t,
                                         rd_kafka_resp_err_t, void* opaque) {
    if (api_key == kFetchKey) {
      auto& self = *static_cast<Consumer*>(opaque);
      const std::lock_guard lock(self.mutex_);
      self.schedule_.wait_for(self.received_ += bytes);
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  const int partitions_;
  const std::size_t key_bytes_;
  std::mutex mutex_;
  Schedule schedule_;
  std::uint64_t received_ = 0;
  Handle handle_;
  rd_kafka_queue_t* queue_;
};

class KafkaClient final : public Client {
 public:
  KafkaClient(const Target& target, const Shape& shape, Tally& tally) : target_(target), shape_(shape) {
    if (shape.adopted) return;
    for (std::uint32_t connection = 0; connection < shape.connections; ++connection) {
      producers_.emplace_back(target, shape, connection, tally);
    }
    if (shape.followed) follow(tally);
  }

  void send_batch(const Stamp& first) override {
    producers_.at(shape_.connection_of(first.stream)).send_batch(first);
  }

  void read_all(std::span<const std::uint64_t> written, Schedule bytes, RecordChecker& checker) override {
    if (!reader_) reader_ = std::make_unique<Consumer>(target_, shape_, kReaderMaxWaitMs);
    std::uint64_t total = 0;
    for (std::uint32_t partition = 0; partition < shape_.partitions; ++partition) {
      const auto held = static_cast<std::uint64_t>(reader_->end_offset(partition));
      if (shape_.adopted ? held < written[partition] : held != written[partition]) {
        fail("partition {} holds {} records, not {}", partition, held, written[partition]);
      }
      total += written[partition];
    }
    reader_->start(bytes);
    while (checker.count() < total) {
      const auto before = checker.count();
      const auto deadline = Clock::now() + kPatience;
      reader_->poll(checker, [](const Stamp&) {}, shape_.adopted ? written : written.first(0));
      if (checker.count() == before && Clock::now() >= deadline) fail("read {} of {} records", before, total);
    }
    reader_->stop();
  }

 private:
  // The fetch that waits at the end of one pass delays the next.
  static constexpr int kReaderMaxWaitMs = 5;
  static constexpr int kFollowerMaxWaitMs = 500;

  void follow(Tally& tally) {
    follower_ = std::make_unique<Consumer>(target_, shape_, kFollowerMaxWaitMs);
    follower_->end_offset(0);
    follower_->start({});
    std::thread([this, &tally] {
      RecordChecker checker(shape_);
      for (;;) follower_->poll(checker, [&](const Stamp& stamp) { tally.record_consumed(stamp.intended); });
    }).detach();
  }

  const Target target_;
  const Shape shape_;
  std::deque<Producer> producers_;
  std::unique_ptr<Consumer> follower_;
  std::unique_ptr<Consumer> reader_;
};

}  // namespace

std::unique_ptr<Client> connect_with_librdkafka(const Target& target, const Shape& shape, Tally& tally) {
  return std::make_unique<KafkaClient>(target, shape, tally);
}

}  // namespace millrace::bench
