#pragma once

#include <vector>

#include "controller/member/context.h"
#include "controller/member/controller_watch.h"
#include "controller/member/desk.h"

namespace millrace::controller {

// Carries out ControllerWatch's moves: polls the other brokers, claims the role, and answers their polls.
// For a member of a cluster, on the control loop.
class Challenger {
 public:
  Challenger(const Context& context, Desk& desk)
      : context_(context), desk_(desk), watch_(context.self(), context.timing, context.now()) {}

  void start(Uuid data_folder);
  // It still answers polls, but claims nothing more.
  void retire() { retired_ = true; }

  // How a call to the holder of `claim` went.
  void note_reply(metadata::Claim claim, const protocol::Standing& standing);
  void note_failure(metadata::Claim claim, const Error& error);

  protocol::ChallengeControllerResponse answer(const protocol::ChallengeControllerRequest& request);

 private:
  struct Poll;

  // Whether `claim` is still the newest.
  bool is_current(metadata::Claim claim);
  ControllerWatch::View view() const;
  bool may_be_misinformed() const;
  io::Task<> run();
  io::Task<bool> poll(std::vector<BrokerId> witnesses, bool needs_majority);
  io::Task<> ask_witness(io::Address address, Poll& poll);
  io::Task<> claim(metadata::Claim seen);

  const Context& context_;
  Desk& desk_;
  ControllerWatch watch_;
  Uuid data_folder_;
  metadata::Claim watched_;
  bool has_claimed_ = false;
  bool retired_ = false;
  io::Scope scope_;
};

}  // namespace millrace::controller
