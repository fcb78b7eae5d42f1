#pragma once

#include <algorithm>

#include "client/engine.h"
#include "client/producer/core.h"

// A producer whose connections to real brokers are watched and altered, for what no broker does on request.
namespace millrace::testing {

// Any thread may read it while the producer is idle.
struct Tampering {
  // As if the brokers were from before KIP-890.
  bool hides_transaction_version = false;
  // The connection breaks in place of the next reply after these requests, each by its key and its number
  // from 1.
  std::set<std::pair<protocol::ApiKey, size_t>> lost_replies;
  // The version of each request that was sent.
  std::map<protocol::ApiKey, std::vector<int16_t>> sent;
};

class TamperedStream final : public io::Stream {
 public:
  TamperedStream(std::unique_ptr<io::Stream> real, Tampering& tampering)
      : real_(std::move(real)), tampering_(tampering) {}

  Result<size_t> read(MutableBytes into) override {
    MILLRACE_TRY_VALUE(count, real_->read(into));
    if (count > 0 && breaks_) return fail(Errc::connection_closed, "broken by the test");
    const size_t feature = as_text(into.first(count)).find("transaction.version");
    if (tampering_.hides_transaction_version && feature != std::string_view::npos) into[feature] = '_';
    return count;
  }

  // The tests' requests are small, so each leaves in one write.
  Result<size_t> write(std::span<const ByteView> parts, bool more) override {
    const auto key = static_cast<protocol::ApiKey>(load_big_endian<int16_t>(parts[0].data() + 4));
    tampering_.sent[key].push_back(load_big_endian<int16_t>(parts[0].data() + 6));
    breaks_ |= tampering_.lost_replies.contains({key, tampering_.sent[key].size()});
    return real_->write(parts, more);
  }

  void watch(io::Callback on_ready) override { real_->watch(std::move(on_ready)); }
  void unwatch() override { real_->unwatch(); }
  Result<size_t> send_file(const io::FileRange& range) override { return real_->send_file(range); }
  io::Address local_address() const override { return real_->local_address(); }
  io::Address peer_address() const override { return real_->peer_address(); }

 private:
  const std::unique_ptr<io::Stream> real_;
  Tampering& tampering_;
  bool breaks_ = false;
};

// The calls of a Producer that the tests need.
class TamperedProducer {
 public:
  TamperedProducer(const Settings& settings, Tampering& tampering)
      : engine_(client::ClientSettings::parse(settings).value(), Blocking(), tampering) {}

  void send(const Record& record, OnDelivery on_delivery = {}) {
    run([&](Core& core) {
      const auto ticket = core.accumulator().reserve(record);
      if (!ticket) return core.send(client::failure(ticket.error()));
      return core.send(client::producer::WaitingSend{*ticket, {record, core.clock().wall_ms()}, on_delivery});
    });
  }
  void flush() { run(&Core::flush); }
  void begin_transaction() { transact(&Transactions::begin); }
  void commit_transaction() { transact(&Transactions::commit); }
  void abort_transaction() { transact(&Transactions::abort); }
  void send_offsets(const Offsets& offsets, const GroupMembership& consumer) {
    transact([&](Transactions& transactions) { return transactions.send_offsets(offsets, consumer); });
  }

 private:
  using Core = client::producer::Core;
  using Transactions = client::producer::Transactions;

  struct Parts final : io::Network {
    Parts(const client::Context& given, Tampering& tampering)
        : real(given.network),
          tampering(tampering),
          context{given.clock, given.random, *this, given.settings},
          core(context, client::producer::Config::from(context.settings).value()) {}

    Result<std::unique_ptr<io::Listener>> listen(const io::Address& address) override {
      return real.listen(address);
    }
    io::Task<Result<std::unique_ptr<io::Stream>>> connect(io::Address address,
                                                          io::Duration timeout) override {
      auto stream = co_await real.connect(std::move(address), timeout);
      if (!stream) co_return stream;
      co_return std::make_unique<TamperedStream>(std::move(*stream), tampering);
    }

    io::Network& real;
    Tampering& tampering;
    client::Context context;
    Core core;
  };

  void run(const std::function<io::Task<client::Outcome<>>(Core&)>& call) {
    engine_.run<void>([&](Parts& parts, io::Executor&) { return call(parts.core); });
  }
  void transact(const std::function<io::Task<client::Outcome<>>(Transactions&)>& call) {
    run([&](Core& core) { return core.transact(call); });
  }

  client::Engine<Parts, Blocking> engine_;
};

}  // namespace millrace::testing
