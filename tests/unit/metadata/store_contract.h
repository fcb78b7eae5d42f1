#pragma once

#include <functional>
#include <memory>

#include <gtest/gtest.h>

#include "metadata/store.h"

namespace millrace::metadata {

// What the contract needs of one kind of store. A new kind joins with
// `INSTANTIATE_TEST_SUITE_P(Name, StoreContract, testing::Values(make_its_rig))`.
class StoreRig {
 public:
  virtual ~StoreRig() = default;

  // A new process over what earlier ones stored. Those are gone by then.
  virtual std::unique_ptr<Store> open() = 0;
  virtual void run_until(const std::function<bool()>& condition) = 0;
  // The next append reaches the store, but its caller is told of an error or has to find out by retrying.
  virtual void obscure_next_append() = 0;

  template <typename T>
  T wait(io::Future<T> future) {
    run_until([&] { return future.ready(); });
    return future.take();
  }
};

class StoreContract : public testing::TestWithParam<std::unique_ptr<StoreRig> (*)()> {
 protected:
  void reopen();
  Tail tail(int64_t after = -1);
  void claim();
  Entry entry(int64_t index, std::string_view text) const;
  Result<> append(int64_t index, std::string_view text);

  std::unique_ptr<StoreRig> rig_ = GetParam()();
  std::unique_ptr<Store> store_ = rig_->open();
  ControllerEpoch epoch_;
};

}  // namespace millrace::metadata
