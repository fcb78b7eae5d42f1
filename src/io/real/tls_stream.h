#pragma once

#include <memory>
#include <optional>

#include "io/loop.h"
#include "io/network.h"
#include "io/real/tls_failures.h"
#include "io/real/tls_openssl.h"
#include "io/wake_ups.h"

namespace millrace::io::tls {

// TLS over another stream. OpenSSL sees only memory, so that one system call moves many records, and that
// memory is the thread's: a connection keeps only what its socket or its reader would not take.
//
// Bytes are encrypted once. So a write that came up short must be followed by the rest of the same bytes.
class TlsStream final : public Stream, public Piecemeal {
 public:
  // `received` was read from `inner` already. `host` is the one that a client expects.
  static Result<std::unique_ptr<TlsStream>> make(std::unique_ptr<Stream> inner, SSL_CTX* context,
                                                 ByteView received, std::string host);
  ~TlsStream() override;

  SSL* ssl() const { return ssl_.get(); }
  // False if the handshake must wait for the stream.
  Result<bool> shake_hands();
  bool heard_from_peer() const;
  void set_records_per_key(uint64_t count) { records_per_key_ = count; }

  void watch(Callback on_ready) override;
  void unwatch() override;
  Result<size_t> read(MutableBytes into) override;
  Result<size_t> write(std::span<const ByteView> parts, bool more) override;
  Result<size_t> send_file(const FileRange& range) override;
  void expect(size_t count) override;
  Address local_address() const override { return inner_->local_address(); }
  Address peer_address() const override { return inner_->peer_address(); }

 private:
  TlsStream() = default;
  static const BIO_METHOD* memory_method();

  Result<> advance_handshake();
  Result<> decrypt(MutableBytes into, size_t& done);
  Result<bool> receive(size_t wanted);
  void keep_input();
  void note_record(size_t size);
  void stop_expecting();
  void update_low_water();

  template <typename Next>
  Result<size_t> send(size_t total, bool more, Next next);
  Result<> encrypt(ByteView plain, Bytes& into);
  Result<> transmit(ByteView& sealed, bool more);
  void flush();
  Error broken();

  std::unique_ptr<Stream> inner_;
  Verdict verdict_;
  Ssl ssl_;
  std::optional<Error> read_failure_, write_failure_;

  ByteView input_;  // Ciphertext that OpenSSL has yet to take. Between calls it lies in `kept_input_`.
  Bytes kept_input_;
  size_t overhead_ = 0;  // Ciphertext received that no plaintext has accounted for.
  size_t due_ = 0;       // Ciphertext that is sure to come.
  size_t low_water_ = 1;
  size_t small_records_ = 0;  // In a row, while much was due.
  bool narrowed_ = false;
  Timer patience_;  // Ends a wait for more of it.
  bool watched_ = false;

  Bytes unsent_;  // Ciphertext, of which the first `sent_` bytes have left.
  size_t sent_ = 0;
  Bytes* output_ = &unsent_;  // Where OpenSSL writes.
  // A write that leaves ciphertext unsent does not report its last byte. The caller so keeps waiting for the
  // stream, and neither closes it nor thinks it idle.
  bool byte_unreported_ = false;
  // RFC 8446, 5.5: AES-GCM is safe for 2^24.5 records on one key, and OpenSSL does not count them.
  uint64_t records_per_key_ = 1 << 24;
  uint64_t records_on_key_ = 0;
};

}  // namespace millrace::io::tls
