#include "broker/api/request.h"
#include "broker/login_session.h"

// A connection gets this far only once it has logged in, or on a listener without SASL.
namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using protocol::SaslAuthenticateRequest;
using protocol::SaslAuthenticateResponse;
using protocol::SaslHandshakeRequest;
using protocol::SaslHandshakeResponse;

io::Task<SaslHandshakeResponse> handle_handshake(Request& request, SaslHandshakeRequest message, OpenToAll) {
  if (!request.client.login) co_return SaslHandshakeResponse{ErrorCode::illegal_sasl_state};
  co_return request.client.login->shake_hands(message, request.version);
}

io::Task<SaslAuthenticateResponse> handle_authenticate(Request& request, SaslAuthenticateRequest message,
                                                       OpenToAll) {
  if (!request.client.login) {
    co_return SaslAuthenticateResponse{ErrorCode::illegal_sasl_state, "this listener does not use SASL"};
  }
  co_return request.client.login->authenticate(message.auth_bytes, *request.image());
}

// Unlike any other request that ends its connection, a refused login is answered first.
template <typename Message, auto handler>
io::Task<io::Outgoing> answer_then_close(Request& request, ByteView body) {
  io::Outgoing reply = co_await serve<Message, handler>().run(request, body);
  if (const auto& login = request.client.login; login && login->refusal()) {
    co_await io::sleep(io::Millis(request.config().connection_failed_authentication_delay_ms));
    request.close_because = login->refusal()->message;
  }
  co_return reply;
}

template <typename Message, auto handler>
Api serve_renewal() {
  Api api = serve<Message, handler>();
  api.run = answer_then_close<Message, handler>;
  return api;
}

}  // namespace

std::vector<Api> login_apis() {
  return {serve_renewal<SaslHandshakeRequest, handle_handshake>(),
          serve_renewal<SaslAuthenticateRequest, handle_authenticate>()};
}

}  // namespace millrace::broker
