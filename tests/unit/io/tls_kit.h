#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "io/real/tls_openssl.h"
#include "io/signal.h"
#include "io/tls.h"
#include "io/wake_ups.h"

// Certificates, and a connection that wakes its ends no more often than a socket must.
namespace millrace::io::tls {

class Credential {
 public:
  struct Options {
    const Credential* issuer = nullptr;  // If null, itself.
    std::string hosts = "DNS:localhost";
    bool authority = false;
    long from_day = -2, to_day = 2;
  };

  Credential(const std::string& common_name, const Options& options)
      : key_(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")), certificate_(X509_new()) {
    constexpr long kDay = 24 * 60 * 60;
    const Credential& issuer = options.issuer != nullptr ? *options.issuer : *this;
    X509* made = certificate_.get();
    X509_set_version(made, X509_VERSION_3);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_UTF8, as_bytes(common_name).data(),
                               static_cast<int>(common_name.size()), -1, 0);
    X509_set_issuer_name(made, X509_get_subject_name(issuer.certificate_.get()));
    X509_gmtime_adj(X509_getm_notBefore(made), options.from_day * kDay);
    X509_gmtime_adj(X509_getm_notAfter(made), options.to_day * kDay);
    X509_set_pubkey(made, key_.get());
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        options.authority
            ? X509V3_EXT_conf_nid(nullptr, nullptr, NID_basic_constraints, "critical,CA:TRUE")
            : X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, options.hosts.c_str()));
    X509_add_ext(made, extension.get(), -1);
    X509_sign(made, issuer.key_.get(), EVP_sha256());
  }

  X509* certificate() const { return certificate_.get(); }
  EVP_PKEY* key() const { return key_.get(); }

  std::string certificate_pem() const {
    return written([this](BIO* out) { PEM_write_bio_X509(out, certificate()); });
  }

  std::string key_pem(const std::string& password = "") const {
    return written([&](BIO* out) {
      PEM_write_bio_PKCS8PrivateKey(out, key(), password.empty() ? nullptr : EVP_aes_128_cbc(),
                                    password.data(), static_cast<int>(password.size()), nullptr, nullptr);
    });
  }

  TlsSource as_own() const { return {.pem = key_pem() + certificate_pem(), .setting = "own"}; }
  TlsSource as_trusted() const { return {.pem = certificate_pem(), .setting = "trusted"}; }

 private:
  static std::string written(const auto& write) {
    const Owned<BIO, BIO_free> out(BIO_new(BIO_s_mem()));
    write(out.get());
    char* text = nullptr;
    const long size = BIO_get_mem_data(out.get(), &text);
    return {text, static_cast<size_t>(size)};
  }

  Key key_;
  Certificate certificate_;
};

// What travels towards one end.
struct Lane {
  size_t capacity = SIZE_MAX;
  size_t low_water = 1, narrowings = 0;
  Bytes bytes;
  bool closed = false;
  bool writer_waits = false;
  size_t writes = 0, reads = 0, carried = 0;
  Callback on_ready;  // Of the end that reads.
};

using Wire = std::array<Lane, 2>;

class WireEnd final : public Stream, public LowWater {
 public:
  WireEnd(std::shared_ptr<Wire> wire, size_t side)
      : wire_(std::move(wire)), in_((*wire_)[side]), out_((*wire_)[1 - side]) {}

  ~WireEnd() override {
    in_.on_ready = nullptr;
    out_.closed = true;
    if (Loop::current() != nullptr) wake(out_);
  }

  void watch(Callback on_ready) override {
    in_.on_ready = std::move(on_ready);
    wake(in_);
  }
  void unwatch() override { in_.on_ready = nullptr; }

  Result<size_t> read(MutableBytes into) override {
    if (in_.bytes.empty() && in_.closed) return fail(Errc::connection_closed, "closed by the peer");
    const size_t count = std::min(into.size(), in_.bytes.size());
    if (count == 0) return 0;
    std::copy_n(in_.bytes.begin(), count, into.begin());
    in_.bytes.erase(in_.bytes.begin(), in_.bytes.begin() + static_cast<ptrdiff_t>(count));
    ++in_.reads;
    if (std::exchange(in_.writer_waits, false)) wake(out_);
    return count;
  }

  Result<size_t> write(std::span<const ByteView> parts, bool /*more*/) override {
    if (in_.closed) return fail(Errc::connection_closed, "closed by the peer");
    const ByteView taken = parts[0].first(std::min(parts[0].size(), out_.capacity - out_.bytes.size()));
    out_.writer_waits = out_.writer_waits || taken.size() < parts[0].size();
    out_.bytes.insert(out_.bytes.end(), taken.begin(), taken.end());
    out_.carried += taken.size();
    ++out_.writes;
    if (!taken.empty() && out_.bytes.size() >= std::min(out_.low_water, out_.capacity)) wake(out_);
    return taken.size();
  }

  Result<size_t> send_file(const FileRange&) override {
    return fail(Errc::unsupported, "it would be plaintext");
  }
  void set_low_water(size_t count) override {
    in_.low_water = count;
    if (in_.bytes.size() >= count) wake(in_);
  }
  void narrow_window() override { ++in_.narrowings; }
  Address local_address() const override { return {}; }
  Address peer_address() const override { return {}; }

 private:
  void wake(Lane& lane) {
    Loop::current()->post([wire = wire_, &lane] {
      if (lane.on_ready) lane.on_ready();
    });
  }

  std::shared_ptr<Wire> wire_;
  Lane& in_;
  Lane& out_;
};

constexpr size_t kServer = 0, kClient = 1;
constexpr std::chrono::seconds kPatience{10};

// Both sides' outcomes of one handshake.
struct Meeting {
  Result<TlsSession> server, client;
  std::shared_ptr<Wire> wire;
};

inline Task<Meeting> meet(TlsContext& server, TlsContext& client, std::string host = "localhost",
                          size_t capacity = SIZE_MAX) {
  const auto wire = std::make_shared<Wire>();
  for (Lane& lane : *wire) lane.capacity = capacity;
  Promise<Result<TlsSession>> promise;
  auto accepted = promise.future();
  Scope serving;
  serving.spawn(server.accept(std::make_unique<WireEnd>(wire, kServer), kPatience), std::move(promise));
  auto connected =
      co_await client.connect(std::make_unique<WireEnd>(wire, kClient), std::move(host), kPatience);
  auto served = co_await accepted;
  co_return Meeting{std::move(served), std::move(connected), wire};
}

inline Result<size_t> write_text(Stream& stream, std::string_view text) {
  const ByteView bytes = as_bytes(text);
  return stream.write(std::span(&bytes, 1), false);
}

inline Result<std::string> read_text(Stream& stream) {
  std::array<uint8_t, 256> bytes{};
  MILLRACE_TRY_VALUE(count, stream.read(bytes));
  return std::string(as_text(std::span(bytes).first(count)));
}

}  // namespace millrace::io::tls
