#include "http/listener.h"

#include <algorithm>
#include <array>

#include "config/text.h"
#include "io/signal.h"
#include "json/json.h"

namespace millrace::http {
namespace {

// For requests, and again for responses, so that whoever only announces bodies cannot hold up a scrape.
constexpr size_t kMostHeldBytes = 64 << 20;
// Parsed, a body of JSON can take this many times its size.
constexpr size_t kBodyWeight = 12;
// Smaller bodies are bounded well enough by the number of connections, so that probes are always answered.
constexpr size_t kSmallBody = 16 << 10;
constexpr size_t kReadSize = 16 << 10;
constexpr io::Duration kLongestFarewell = std::chrono::seconds(2);

// Counts a large body towards `total` for as long as it lives.
class Hold {
 public:
  Hold(size_t& total, size_t bytes) : total_(total), bytes_(bytes > kSmallBody ? bytes : 0) {
    total_ += bytes_;
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() { total_ -= bytes_; }

  // One that is alone always does.
  bool fits() const { return bytes_ == 0 || total_ == bytes_ || total_ <= kMostHeldBytes; }

 private:
  size_t& total_;
  const size_t bytes_;
};

}  // namespace

Response response_to(const Failure& failure) {
  const json::JsonObject error{{"code", failure.code}, {"message", failure.message}};
  return {failure.status, "application/json", json::json_text(json::JsonObject{{"error", error}})};
}

// One connection.
class Listener::Visit {
 public:
  Visit(Listener& listener, std::unique_ptr<io::Stream> stream)
      : listener_(listener),
        stream_(std::move(stream)),
        peer_{stream_->peer_address(), stream_->local_address().host} {}
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  void begin(std::list<Visit>::iterator place) {
    place_ = place;
    running_.spawn(run());
  }

  // Otherwise it waits for its peer.
  bool is_being_served() const { return is_being_served_; }

 private:
  io::Task<> run() {
    if (co_await shake_hands()) {
      stream_->watch([ready = ready_]() mutable { ready.notify(); });
      // The pause lets others in between the requests of a peer that sends them without waiting.
      while (co_await exchange()) co_await io::sleep(io::Duration(0));
    }
    ending_.start(io::Duration(0), [this] { listener_.visits_.erase(place_); });
  }

  io::Task<bool> shake_hands() {
    if (!listener_.tls_) co_return true;
    auto session = co_await listener_.tls_->accept(std::move(stream_), listener_.limits_.handshake);
    if (session) {
      stream_ = std::move(session->stream);
      peer_.subject = std::move(session->peer_subject);
    } else if (session.error().code != Errc::connection_closed) {
      listener_.refusals_.warn("refusing the connection from {} to http.listener: {}",
                               peer_.address.to_string(), session.error().message);
    }
    co_return session.has_value();
  }

  // False if the connection is to end.
  io::Task<bool> exchange() {
    allow(listener_.limits_.idle);
    if (inbox_.empty() && !co_await receive()) co_return false;
    Expected<Request> request = co_await read_request();
    const bool goes_on = request && request->keep_alive;
    Response response = request ? co_await serve(*request) : response_to(request.error());
    if (request) std::string().swap(request->body);
    if (!held_.emplace(listener_.response_bytes_, response.body.size()).fits()) {
      response = response_to(too_busy().error());
      held_.reset();
    }
    allow(listener_.limits_.transfer);
    const std::string head = head_of(response, goes_on);
    if (request && request->method == "HEAD") response.body.clear();
    if (!co_await send(head, response.body)) co_return false;
    held_.reset();
    if (!request) co_await see_off();
    co_return goes_on;
  }

  io::Task<Expected<Request>> read_request() {
    allow(listener_.limits_.transfer);
    Expected<std::optional<Request>> head = parse_head(inbox_);
    for (; head && !*head; head = parse_head(inbox_)) {
      if (!co_await receive()) co_return cut_short();
    }
    if (!head) co_return refuse(std::move(head.error()));
    Request request = std::move(**head);
    if (!held_.emplace(listener_.request_bytes_, request.body_size * kBodyWeight).fits())
      co_return too_busy();
    const size_t size = request.head_size + request.body_size;
    if (inbox_.size() < size && config::lowercase(request.header("expect").value_or("")) == "100-continue") {
      if (!co_await send("HTTP/1.1 100 Continue\r\n\r\n", "")) co_return cut_short();
    }
    while (inbox_.size() < size) {
      if (!co_await receive()) co_return cut_short();
    }
    request.body = inbox_.substr(request.head_size, request.body_size);
    inbox_.erase(0, size);
    inbox_.shrink_to_fit();
    co_return request;
  }

  io::Task<Response> serve(const Request& request) {
    is_being_served_ = true;
    Response response = co_await listener_.handler_(request, peer_);
    is_being_served_ = false;
    listener_.visits_.splice(listener_.visits_.end(), listener_.visits_, place_);
    co_return response;
  }

  // Closing on unread bytes would reset the connection, and the peer might never see why it was refused.
  io::Task<> see_off() {
    allow(std::min(kLongestFarewell, listener_.limits_.transfer));
    do {
      std::string().swap(inbox_);
      co_await io::sleep(io::Duration(0));
    } while (time_left() > io::Duration(0) && co_await receive());
  }

  // These two give false if the peer has gone, or the time is up.
  io::Task<bool> receive() {
    while (true) {
      const Result<size_t> count = read_some();
      if (!count || *count > 0) co_return count.has_value();
      if (!co_await wait()) co_return false;
    }
  }

  io::Task<bool> send(std::string_view head, std::string_view body) {
    std::array<ByteView, 2> parts{as_bytes(head), as_bytes(body)};
    while (!parts[0].empty() || !parts[1].empty()) {
      const size_t first = parts[0].empty() ? 1 : 0;
      const size_t end = parts[1].empty() ? 1 : 2;
      const Result<size_t> count = stream_->write(std::span(parts).subspan(first, end - first), false);
      if (!count || (*count == 0 && !co_await wait())) co_return false;
      const size_t of_head = std::min(*count, parts[0].size());
      parts = {parts[0].subspan(of_head), parts[1].subspan(*count - of_head)};
    }
    co_return true;
  }

  // Apart, so that no waiting task holds the buffer.
  Result<size_t> read_some() {
    std::array<uint8_t, kReadSize> buffer;
    MILLRACE_TRY_VALUE(count, stream_->read(buffer));
    inbox_ += as_text(std::span(buffer).first(count));
    return count;
  }

  io::Task<bool> wait() {
    const io::Duration left = time_left();
    if (left <= io::Duration(0)) co_return false;
    co_await ready_.wait(left);
    co_return true;
  }

  void allow(io::Duration time) { deadline_ = listener_.clock_.now() + time; }
  io::Duration time_left() const { return deadline_ - listener_.clock_.now(); }

  static std::unexpected<Failure> too_busy() {
    return refuse(Status::too_many_requests, "TOO_BUSY", "too many large requests are under way; try again");
  }

  static std::unexpected<Failure> cut_short() {
    return refuse(Status::request_timeout, "TOO_SLOW",
                  "the request did not arrive whole within connections.max.stall.ms");
  }

  Listener& listener_;
  std::list<Visit>::iterator place_;
  std::unique_ptr<io::Stream> stream_;
  Peer peer_;
  std::string inbox_;
  std::optional<Hold> held_;
  bool is_being_served_ = false;
  io::Instant deadline_;
  io::Signal ready_;
  io::Timer ending_;
  io::Scope running_;
};

Listener::Listener(std::unique_ptr<io::Listener> port, std::shared_ptr<io::TlsContext> tls,
                   const io::Clock& clock, Limits limits, Handler handler)
    : port_(std::move(port)),
      tls_(std::move(tls)),
      clock_(clock),
      limits_(limits),
      handler_(std::move(handler)),
      refusals_(clock) {
  port_->accept([this](std::unique_ptr<io::Stream> stream) { admit(std::move(stream)); });
}

Listener::~Listener() = default;

// A newcomer takes the place of the longest idler, so that nobody can keep a probe out just by connecting.
void Listener::admit(std::unique_ptr<io::Stream> stream) {
  if (visits_.size() >= limits_.connections) {
    const auto idler = std::ranges::find(visits_, false, &Visit::is_being_served);
    if (idler == visits_.end()) {
      return refusals_.warn("refusing the connection from {} to http.listener: all {} are busy",
                            stream->peer_address().to_string(), limits_.connections);
    }
    visits_.erase(idler);
  }
  visits_.emplace_back(*this, std::move(stream)).begin(std::prev(visits_.end()));
}

}  // namespace millrace::http
