#include "controller/member/line.h"

namespace millrace::controller {

Line::Target Line::target() const {
  const metadata::Claim& claim = context_.follower.claim();
  return {claim, context_.address_of(claim.controller)};
}

io::Task<Result<>> Line::connect() {
  if (watching_.empty()) {
    dialled_ = target();
    if (!dialled_.address)
      co_return fail(Errc::connection_refused, "no controller has registered its address");
    watching_.spawn(hang_up_when_moved());
  }
  if (connection_ && connection_->is_open()) co_return Result<>();
  if (dialling_.empty() && dialled_.address) dialling_.spawn(dial(*dialled_.address));
  if (!dialling_.empty()) co_await settled_.wait();
  if (!connection_) co_return fail(failure_);
  co_return Result<>();
}

io::Task<> Line::dial(io::Address address) {
  connection_.reset();
  auto opened = co_await client::Connection::open(context_.runtime.network, std::move(address),
                                                  context_.client_id(), 2 * context_.timing.overdue());
  if (opened) {
    connection_ = std::move(*opened);
  } else {
    failure_ = std::move(opened.error());
  }
  settled_.notify();
}

// Nobody then waits out a timeout on a controller that has been replaced.
io::Task<> Line::hang_up_when_moved() {
  while (target() == dialled_) co_await context_.changes().wait();
  dialling_.cancel();
  connection_.reset();
  failure_ = {Errc::connection_closed, "the controller has changed"};
  settled_.notify();
}

}  // namespace millrace::controller
