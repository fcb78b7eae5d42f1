#pragma once

#include <optional>
#include <vector>

#include "controller/host.h"
#include "controller/log_positions.h"
#include "controller/member/signal.h"

namespace millrace::controller {

// Hands images to the broker in order. Those that arrive while it is busy are passed over for the newest,
// so nothing ever waits to offer one. On the control loop.
class Publisher {
 public:
  struct Report {
    LeaderEpoch asked_at;
    LogPosition position;
  };

  // `changes` is notified after each image.
  Publisher(Host& host, BrokerId self, Signal& changes) : host_(host), self_(self), changes_(changes) {}

  void offer(const metadata::View& view);
  // Hands over the newest image once more, so that what failed is tried again.
  void repeat();
  // Finishes the image in hand, and takes no more.
  io::Task<> stop();

  // What every loop serves. Its index is not valid before the first image.
  const metadata::View& view() const { return published_; }
  metadata::LogIndex index() const { return published_.position.index; }
  // The log positions that this view asks of this broker.
  const std::vector<Report>& reports() const { return reports_; }
  const std::optional<Error>& failure() const { return failure_; }

 private:
  io::Task<> run();
  io::Task<std::vector<Report>> read_positions(metadata::ImagePtr image);

  Host& host_;
  const BrokerId self_;
  Signal& changes_;
  metadata::View offered_;
  metadata::View published_;
  std::vector<Report> reports_;
  std::optional<Error> failure_;
  bool repeat_ = false;
  bool stopped_ = false;
  io::Scope scope_;
};

}  // namespace millrace::controller
