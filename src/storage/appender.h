#pragma once

#include <memory>
#include <vector>

#include "storage/landmarks.h"
#include "storage/log_contents.h"
#include "storage/loop_storage.h"

namespace millrace::storage {

// Stages batches, writes them and publishes them. Nothing that readers can see changes until every
// write has succeeded, so a rollback only has to undo the files.
class Appender {
 public:
  Appender(LoopStorage& storage, LogContents& contents, Landmarks& landmarks)
      : storage_(storage), contents_(contents), landmarks_(landmarks) {}

  Result<Staged> stage(SharedBytes batch, LeaderEpoch epoch);
  bool has_staged() const { return !views_.empty(); }
  Result<> write_staged();
  Result<> append_replicated(SharedBytes batches, Offset gaps_below = Offset(0));

  // Starts an empty segment after one that is not.
  Result<> roll();
  void release_buffers();

 private:
  // The staged batches that go to one file.
  struct Run {
    size_t first = 0;
    size_t count = 0;
    Offset new_segment = Offset();  // Its base, unless the run goes to the active segment.
    std::shared_ptr<io::File> file = nullptr;
  };

  Result<> list_replicated(ByteView batches, Offset gaps_below);
  void plan_runs(int64_t now_ms);
  Result<> open_files();
  Result<> open_active();
  Result<> write_runs();
  Result<> undo_writes();
  void publish(int64_t now_ms);
  void start_segment(std::shared_ptr<io::File> file);

  LoopStorage& storage_;
  LogContents& contents_;
  Landmarks& landmarks_;
  std::vector<SharedBytes> buffers_;  // These three keep their capacity between appends.
  std::vector<ByteView> views_;
  std::vector<Run> runs_;
};

}  // namespace millrace::storage
