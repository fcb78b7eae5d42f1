#pragma once

#include <memory>

#include "client/caller.h"
#include "client/context.h"
#include "io/real/client_runtime.h"
#include "io/task.h"

namespace millrace::client {

// Joins a public client to its `Core`, which is made, used and destroyed on a thread of its own. A core is
// made from a Context and `arguments`, and knows nothing of threads or forms, so the simulator can run it.
template <typename Core, typename Form>
class Engine {
 public:
  // Throws if the settings are wrong.
  template <typename... Arguments>
  Engine(ClientSettings settings, Form form, Arguments&&... arguments)
      : form_(std::move(form)),
        dialer_(
            or_throw(settings.protection().dialer(runtime_.network(), runtime_.clock(), runtime_.random()))),
        context_{runtime_.clock(), runtime_.random(), *dialer_, std::move(settings), runtime_.network()} {
    run_and_wait(runtime_.loop(),
                 [&] { parts_ = std::make_unique<Parts>(context_, std::forward<Arguments>(arguments)...); });
  }

  // Calls that have not ended fail with Kind::closed.
  ~Engine() {
    run_and_wait(runtime_.loop(), [this] { parts_.reset(); });
  }

  // Runs `start(core, program)` on the loop. It gives an io::Task<Outcome<T>>, and is kept until that ends.
  // It must own what it reads. Work that is posted to `program` runs where the caller's code may: on the
  // waiting thread, or through Awaiting::post.
  template <typename T, typename Start>
  typename Form::template Returns<T> run(Start start) {
    return run_as<T>(form_, std::move(start));
  }

  // The same in a given form, for destructors.
  template <typename T, typename AnyForm, typename Start>
  typename AnyForm::template Returns<T> run_as(const AnyForm& form, Start start) {
    if (io::Loop::current() == &runtime_.loop()) {
      throw ClientError(Kind::invalid, "a client was called from one of its own delivery callbacks");
    }
    Call<T, AnyForm> call(form);
    runtime_.loop().post([this, start = std::move(start), answer = call.answer()]() mutable {
      if (parts_) parts_->calls.spawn(serve<T>(parts_->core, std::move(start), std::move(answer)));
    });
    return call.result();
  }

  // Any thread. Runs `work(core)` on the loop, and does not wait.
  template <typename Work>
  void post(Work work) {
    runtime_.loop().post([this, work = std::move(work)]() mutable {
      if (parts_) work(parts_->core);
    });
  }

  // Other threads may use only what the core says they may.
  Core& core() { return parts_->core; }
  const Form& form() const { return form_; }

 private:
  struct Parts {
    template <typename... Arguments>
    explicit Parts(const Context& context, Arguments&&... arguments)
        : core(context, std::forward<Arguments>(arguments)...) {}

    Core core;
    io::Scope calls;
  };

  template <typename T, typename Start>
  static io::Task<> serve(Core& core, Start start, Answer<T> answer) {
    answer.give(co_await start(core, answer.program()));
  }

  const Form form_;
  io::ClientRuntime runtime_;
  const std::unique_ptr<io::Network> dialer_;
  const Context context_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::client
