#include "io/real/tls_stream.h"

#include <algorithm>
#include <array>

namespace millrace::io::tls {
namespace {

constexpr size_t kRecord = SSL3_RT_MAX_PLAIN_LENGTH;
constexpr size_t kSealedRecord = kRecord + 64;  // With header, nonce and tag.

constexpr size_t kLargestReceive = 16 * kSealedRecord;
// Encrypted for one system call, and so the most that a peer which stops reading makes us keep.
constexpr size_t kBatch = 8 * kRecord;

// How much of a large request may wait unseen in the socket, and for how long. The kernel may not acknowledge
// small packets until they are read, and their sender then stops.
constexpr size_t kHighestLowWater = 256 * 1024;
constexpr Millis kLongestUnseen{2};

// So many records in a row below this size show a sender that cuts large requests into small writes.
constexpr size_t kSmallRecord = kRecord / 4;
constexpr size_t kSmallRecordsToNarrow = 64;

// Padding, key updates and refused renegotiations cost time and carry nothing, so no limit on requests sees
// them. A record of one byte is within the allowance.
constexpr size_t kOverheadPerByte = 128;
constexpr size_t kMostOverhead = 1024 * 1024;

// Its contents last for one call on a stream.
struct Scratch {
  std::array<uint8_t, kLargestReceive> received;
  std::array<uint8_t, kBatch> plain;
  Bytes sealed;
};

Scratch& scratch() {
  thread_local const auto made = std::make_unique_for_overwrite<Scratch>();
  return *made;
}

// Cuts a write's parts into runs of whole records. Only a record that spans parts is copied.
class Gatherer {
 public:
  explicit Gatherer(std::span<const ByteView> parts) : parts_(parts) {}

  // Some of the `most` bytes at `position`, which never goes back.
  Result<ByteView> operator()(size_t position, size_t most) {
    const ByteView run = run_at(position);
    if (run.size() >= most) return run.first(most);
    if (run.size() >= kRecord) return run.first(run.size() - run.size() % kRecord);
    const MutableBytes record = std::span(scratch().plain).first(std::min(most, kRecord));
    for (size_t filled = 0; filled < record.size();) {
      const ByteView part = run_at(position + filled);
      const size_t count = std::min(part.size(), record.size() - filled);
      std::memcpy(&record[filled], part.data(), count);
      filled += count;
    }
    return record;
  }

 private:
  ByteView run_at(size_t position) {
    for (; position - passed_ >= parts_.front().size(); parts_ = parts_.subspan(1))
      passed_ += parts_.front().size();
    return parts_.front().subspan(position - passed_);
  }

  std::span<const ByteView> parts_;
  size_t passed_ = 0;
};

}  // namespace

const BIO_METHOD* TlsStream::memory_method() {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "millrace stream");
    BIO_meth_set_read_ex(made, [](BIO* bio, char* into, size_t room, size_t* count) {
      ByteView& input = static_cast<TlsStream*>(BIO_get_data(bio))->input_;
      *count = std::min(room, input.size());
      BIO_clear_retry_flags(bio);
      if (*count == 0) {
        BIO_set_retry_read(bio);
        return 0;
      }
      std::memcpy(into, input.data(), *count);
      input = input.subspan(*count);
      return 1;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* from, size_t size, size_t* count) {
      Bytes& output = *static_cast<TlsStream*>(BIO_get_data(bio))->output_;
      const ByteView bytes = as_bytes({from, size});
      output.insert(output.end(), bytes.begin(), bytes.end());
      *count = size;
      return 1;
    });
    BIO_meth_set_ctrl(made,
                      [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

Result<std::unique_ptr<TlsStream>> TlsStream::make(std::unique_ptr<Stream> inner, SSL_CTX* context,
                                                   ByteView received, std::string host) {
  Ssl ssl(SSL_new(context));
  BIO* memory = ssl ? BIO_new(memory_method()) : nullptr;
  if (memory == nullptr) return fail(Errc::io_failure, "cannot start TLS: {}", take_reason());
  std::unique_ptr<TlsStream> stream(new TlsStream);
  BIO_set_data(memory, stream.get());
  BIO_set_init(memory, 1);
  SSL_set_bio(ssl.get(), memory, memory);
  SSL_set_app_data(ssl.get(), &stream->verdict_);
  stream->inner_ = std::move(inner);
  stream->verdict_.host = std::move(host);
  stream->ssl_ = std::move(ssl);
  stream->input_ = received;
  stream->keep_input();
  return stream;
}

// Clients that use OpenSSL log an error if the stream just ends.
TlsStream::~TlsStream() {
  if (write_failure_ || !unsent_.empty() || SSL_is_init_finished(ssl()) != 1) return;
  SSL_shutdown(ssl());
  ERR_clear_error();
  flush();
}

void TlsStream::watch(Callback on_ready) {
  watched_ = true;
  // What OpenSSL says of its own accord has no caller to send it.
  inner_->watch([this, on_ready = std::move(on_ready)]() mutable {
    if (!byte_unreported_) flush();
    on_ready();
  });
}

void TlsStream::unwatch() {
  watched_ = false;
  stop_expecting();
  inner_->unwatch();
}

// OpenSSL must not be called again after it has failed.
Error TlsStream::broken() {
  Error error = explain_failure(ssl());
  flush();  // The alert.
  read_failure_ = write_failure_ = error;
  return error;
}

// ---- The handshake

Result<bool> TlsStream::shake_hands() {
  const Result<> advanced = advance_handshake();
  keep_input();
  MILLRACE_TRY(advanced);
  flush();
  if (SSL_is_init_finished(ssl()) != 1) return false;
  // Nothing more can leave after a failed write, and a read tells best why.
  return unsent_.empty() || write_failure_.has_value();
}

Result<> TlsStream::advance_handshake() {
  while (true) {
    ERR_clear_error();
    const int outcome = SSL_do_handshake(ssl());
    if (outcome == 1) return {};
    const int error = SSL_get_error(ssl(), outcome);
    if (error == SSL_ERROR_ZERO_RETURN) return fail(Errc::connection_closed, "closed by the peer");
    if (error != SSL_ERROR_WANT_READ) return fail(broken());
    if (!input_.empty()) continue;
    flush();
    MILLRACE_TRY_VALUE(any, receive(kRecord));
    if (!any) return {};
  }
}

bool TlsStream::heard_from_peer() const { return BIO_number_read(SSL_get_rbio(ssl())) > 0; }

// ---- Reading

Result<size_t> TlsStream::read(MutableBytes into) {
  size_t done = 0;
  if (!read_failure_) {
    if (Result<> decrypted = decrypt(into, done); !decrypted) read_failure_ = std::move(decrypted.error());
    keep_input();
    update_low_water();
    if (!byte_unreported_) flush();
  }
  // As with a socket, the bytes that came before the end are read first.
  if (done == 0 && read_failure_) return fail(*read_failure_);
  return done;
}

// Stops short only when the inner stream has, so its next edge is ours too.
Result<> TlsStream::decrypt(MutableBytes into, size_t& done) {
  while (done < into.size()) {
    if (input_.empty() && SSL_pending(ssl()) == 0) {
      MILLRACE_TRY_VALUE(any, receive(into.size() - done));
      if (!any) return {};
    }
    if (ERR_peek_error() != 0) ERR_clear_error();
    size_t count = 0;
    if (SSL_read_ex(ssl(), &into[done], into.size() - done, &count) == 1) {
      done += count;
      if (done < into.size()) note_record(count);  // Otherwise it may be only a part of one.
      overhead_ -= std::min(overhead_, count * kOverheadPerByte);
      continue;
    }
    const int error = SSL_get_error(ssl(), 0);
    if (error == SSL_ERROR_ZERO_RETURN) return fail(Errc::connection_closed, "closed by the peer");
    if (error != SSL_ERROR_WANT_READ) return fail(broken());
  }
  return {};
}

// Takes little more than will give `wanted` bytes, so that little is left to keep.
Result<bool> TlsStream::receive(size_t wanted) {
  if (overhead_ > kMostOverhead || unsent_.size() > kMostOverhead)
    return fail(Errc::tls_failure, "it keeps sending TLS records that carry no data");
  const size_t records = (wanted + kRecord - 1) / kRecord;
  const MutableBytes room =
      std::span(scratch().received).first(std::min(records * kSealedRecord, kLargestReceive));
  MILLRACE_TRY_VALUE(count, inner_->read(room));
  input_ = room.first(count);
  if (!kept_input_.empty()) kept_input_ = Bytes();
  overhead_ += count;
  due_ -= std::min(due_, count);
  return count > 0;
}

void TlsStream::keep_input() {
  if (input_.empty() == kept_input_.empty()) return;
  kept_input_ = to_bytes(input_);
  input_ = kept_input_;
}

// OpenSSL may hold most of one record already, and the others are no shorter than their contents.
void TlsStream::expect(size_t count) {
  if (!watched_) return;
  due_ = count - std::min(count, kRecord);
  update_low_water();
  patience_.start(kLongestUnseen, [this] { stop_expecting(); });
}

void TlsStream::note_record(size_t size) {
  small_records_ = size < kSmallRecord && low_water_ > 1 ? small_records_ + 1 : 0;
  if (small_records_ == kSmallRecordsToNarrow && !std::exchange(narrowed_, true)) LowWater::narrow(*inner_);
}

void TlsStream::stop_expecting() {
  due_ = 0;
  update_low_water();
}

void TlsStream::update_low_water() {
  const size_t mark = std::clamp<size_t>(due_, 1, kHighestLowWater);
  if (mark == 1) patience_.cancel();
  if (std::exchange(low_water_, mark) != mark) LowWater::set(*inner_, mark);
}

// ---- Writing

// `next(position, most)` gives some of the plaintext.
template <typename Next>
Result<size_t> TlsStream::send(size_t total, bool more, Next next) {
  flush();
  if (write_failure_) return fail(*write_failure_);
  if (!unsent_.empty() || total == 0) return 0;
  size_t done = std::exchange(byte_unreported_, false) ? 1 : 0;
  Bytes& batch = scratch().sealed;
  while (done < total) {
    batch.clear();
    for (const size_t end = std::min(total, done + kBatch); done < end;) {
      MILLRACE_TRY_VALUE(plain, next(done, end - done));
      MILLRACE_TRY(encrypt(plain, batch));
      done += plain.size();
    }
    ByteView rest = batch;
    MILLRACE_TRY(transmit(rest, more || done < total));
    if (!rest.empty()) {
      unsent_ = to_bytes(rest);
      byte_unreported_ = true;
      return done - 1;
    }
  }
  return done;
}

Result<size_t> TlsStream::write(std::span<const ByteView> parts, bool more) {
  size_t total = 0;
  for (const ByteView part : parts) total += part.size();
  return send(total, more, Gatherer(parts));
}

// Like sendfile, this would wait for the disk: a fetch hands over only ranges that it found in memory.
Result<size_t> TlsStream::send_file(const FileRange& range) {
  return send(range.size, false, [&range](size_t position, size_t most) -> Result<ByteView> {
    const MutableBytes plain = std::span(scratch().plain).first(most);
    MILLRACE_TRY_VALUE(count, range.file->read_at(range.position + position, plain));
    if (count < most) return fail(Errc::io_failure, "the file is shorter than the range being sent");
    return plain;
  });
}

Result<> TlsStream::encrypt(ByteView plain, Bytes& into) {
  records_on_key_ += (plain.size() + kRecord - 1) / kRecord;
  if (records_on_key_ >= records_per_key_ && SSL_version(ssl()) == TLS1_3_VERSION &&
      SSL_key_update(ssl(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1) {
    records_on_key_ = 0;
  }
  if (ERR_peek_error() != 0) ERR_clear_error();
  size_t count = 0;
  output_ = &into;
  const int outcome = SSL_write_ex(ssl(), plain.data(), plain.size(), &count);
  output_ = &unsent_;
  if (outcome != 1) return fail(broken());
  return {};
}

// Leaves in `sealed` what the inner stream did not take.
Result<> TlsStream::transmit(ByteView& sealed, bool more) {
  const Result<size_t> count = inner_->write(std::span(&sealed, 1), more);
  if (!count) return fail(write_failure_.emplace(count.error()));
  sealed = sealed.subspan(*count);
  return {};
}

// A failure is kept for the next write: what the peer sent before it left can still be read.
void TlsStream::flush() {
  if (unsent_.empty() || write_failure_) return;
  ByteView rest = ByteView(unsent_).subspan(sent_);
  if (!transmit(rest, false)) return;
  if (rest.empty()) unsent_ = Bytes();
  sent_ = unsent_.size() - rest.size();
}

}  // namespace millrace::io::tls
