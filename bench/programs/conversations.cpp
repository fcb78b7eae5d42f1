#include "conversations.h"

#include <chrono>
#include <utility>

#include <isa-l/crc.h>

namespace millrace::bench {
namespace {

struct Api {
  std::int16_t key;
  std::int16_t version;
};

constexpr Api kOffsetCommit{8, 8};
constexpr Api kInitProducerId{22, 5};
// From these versions on, a write adds its partition to the transaction, and every end bumps the epoch.
constexpr Api kProduce{0, 12};
constexpr Api kEndTxn{26, 5};

constexpr std::int32_t kTimeoutMs = 30'000;
constexpr std::int64_t kAbortOneIn = 100;

Writer begin(Api api) {
  Writer request;
  request.i16(api.key).i16(api.version).i32(0).i16(5).raw("bench").no_tags();
  return request;
}

class Commits final : public Conversation {
 public:
  explicit Commits(Party party) : party_(std::move(party)) {}

  Writer request() const override {
    Writer request = begin(kOffsetCommit);
    request.text(party_.name).i32(-1).text("").varint(0);  // No generation, member or instance.
    request.count(1).text(party_.topic).count(1).i32(party_.partition).i64(committed_ + 1).i32(-1).text("");
    request.no_tags().no_tags().no_tags();
    return request;
  }

  std::int16_t take_reply(Reader reply) override {
    reply.fixed<std::int32_t>();  // The throttle time.
    reply.enter_only_partition();
    const auto error = reply.fixed<std::int16_t>();
    if (error == 0) ++committed_;
    return error;
  }

  bool at_rest() const override { return true; }
  std::int64_t committed() const override { return committed_; }

 private:
  const Party party_;
  std::int64_t committed_ = 0;
};

class Transactions final : public Conversation {
 public:
  explicit Transactions(Party party) : party_(std::move(party)) {}

  Writer request() const override {
    Writer request = begin(next_ == Step::init ? kInitProducerId : next_ == Step::write ? kProduce : kEndTxn);
    request.text(party_.name);
    switch (next_) {
      case Step::init:
        request.i32(kTimeoutMs).i64(-1).i16(-1);
        break;
      case Step::write:
        request.i16(-1).i32(kTimeoutMs).count(1).text(party_.topic).count(1).i32(party_.partition);
        request.text(batch().bytes()).no_tags().no_tags();
        break;
      case Step::end:
        request.i64(producer_id_).i16(epoch_).i8(aborting() ? 0 : 1);
        break;
    }
    request.no_tags();
    return request;
  }

  std::int16_t take_reply(Reader reply) override {
    if (next_ == Step::write) {
      reply.enter_only_partition();
      const auto error = reply.fixed<std::int16_t>();
      if (error == 0) next_ = Step::end;
      return error;
    }
    // The replies to InitProducerId and EndTxn have the same fields.
    reply.fixed<std::int32_t>();
    if (const auto error = reply.fixed<std::int16_t>(); error != 0) return error;
    producer_id_ = reply.fixed<std::int64_t>();
    epoch_ = reply.fixed<std::int16_t>();
    if (next_ == Step::end) {
      if (!aborting()) ++committed_;
      ++ended_;
    }
    next_ = Step::write;
    return 0;
  }

  bool at_rest() const override { return next_ == Step::write; }
  std::int64_t committed() const override { return committed_; }

 private:
  enum class Step : std::uint8_t { init, write, end };

  // Early, so that even a short run has an aborted record for the reader to leave out.
  bool aborting() const { return ended_ % kAbortOneIn == 1; }

  Writer batch() const {
    constexpr std::int16_t kTransactional = 0x10;
    std::string value = fmt::format("{} {}", party_.name, aborting() ? -1 : committed_);
    value.resize(party_.record_bytes, '.');
    // No attributes or deltas, a null key, the value and no headers. Lengths are zigzag varints.
    Writer record;
    record.i8(0).varint(0).varint(0).varint(1).varint(2 * value.size()).raw(value).varint(0);

    const std::int64_t now =
        std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
    Writer covered;
    covered.i16(kTransactional).i32(0).i64(now).i64(now).i64(producer_id_).i16(epoch_).i32(0).i32(1);
    covered.varint(2 * record.bytes().size()).raw(record.bytes());
    auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(covered.bytes().data()));
    const std::uint32_t crc = ~crc32_iscsi(bytes, covered.size(), ~0U);

    Writer batch;
    batch.i64(0).i32(covered.size() + 9).i32(-1).i8(2).fixed(crc).raw(covered.bytes());
    return batch;
  }

  const Party party_;
  Step next_ = Step::init;
  std::int64_t producer_id_ = -1;
  std::int16_t epoch_ = -1;
  std::int64_t ended_ = 0;
  std::int64_t committed_ = 0;
};

}  // namespace

std::unique_ptr<Conversation> committing_offsets(Party party) {
  return std::make_unique<Commits>(std::move(party));
}

std::unique_ptr<Conversation> committing_transactions(Party party) {
  return std::make_unique<Transactions>(std::move(party));
}

}  // namespace millrace::bench
