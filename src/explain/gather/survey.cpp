#include "explain/gather/survey.h"

#include "explain/words.h"

namespace millrace::explain {
namespace {

io::Task<io::Done> finished(io::Task<> task) {
  co_await task;
  co_return io::Done();
}

}  // namespace

std::vector<std::string> Survey::unseen() const {
  std::vector<std::string> sentences;
  sentences.reserve(missed_.size());
  for (const auto& [what, why] : missed_) sentences.push_back(fmt::format("{}: {}", what, ended(why)));
  return sentences;
}

io::Task<> all_of(std::vector<io::Task<>> tasks) {
  std::vector<io::Future<io::Done>> ends;
  io::Scope running;
  for (io::Task<>& task : tasks) {
    io::Promise<io::Done> promise;
    ends.push_back(promise.future());
    running.spawn(finished(std::move(task)), std::move(promise));
  }
  for (const auto& end : ends) co_await end;
}

}  // namespace millrace::explain
