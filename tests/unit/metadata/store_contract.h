#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "metadata/store.h"

namespace millrace::metadata {

// What the contract needs of one kind of store. A new kind joins with
// `INSTANTIATE_TEST_SUITE_P(Name, StoreContract, testing::Values(make_its_rig))`.
class StoreRig {
 public:
  virtual ~StoreRig() = default;

  // A new process over what earlier ones stored. Unless the store is shared, those are gone by then.
  virtual std::unique_ptr<Store> open() = 0;
  virtual void run_until(const std::function<bool()>& condition) = 0;
  // The next write reaches the store, but its caller is told of an error or has to find out by retrying.
  virtual void obscure_next_write() = 0;

  template <typename T>
  T wait(io::Future<T> future) {
    run_until([&] { return future.ready(); });
    return future.take();
  }
};

// One process's use of a store, with entries of text. A snapshot is the text of the entries that it covers.
class StoreUser {
 public:
  explicit StoreUser(StoreRig& rig) : rig_(rig) { reopen(); }

  void reopen();
  Result<Tail> try_tail(Position after = {}) { return rig_.wait(store->tail(after)); }
  Tail tail(Position after = {}) { return try_tail(after).value(); }
  // The whole log.
  std::string text();
  // Waits for changes until the tail after `last` is as wanted.
  Tail await_tail(const std::function<bool(const Tail&)>& wanted);
  // Also moves `last` to the end of the log.
  void claim(int32_t broker = 1);

  Entry next(std::string_view text) const { return next_entry(last, epoch, to_bytes(as_bytes(text))); }
  Result<> append(const Entry& entry);
  Result<> append(std::string_view text) { return append(next(text)); }
  Result<> snapshot(Position at, std::string_view text);

  std::unique_ptr<Store> store;
  ControllerEpoch epoch;
  Position last;
  std::vector<Entry> written;

 private:
  StoreRig& rig_;
};

class StoreContract : public testing::TestWithParam<std::unique_ptr<StoreRig> (*)()> {
 protected:
  std::unique_ptr<StoreRig> rig_ = GetParam()();
  StoreUser user_{*rig_};
};

// What a store promises besides when several processes share it.
class SharedStoreContract : public StoreContract {
 protected:
  StoreUser other_{*rig_};
};

}  // namespace millrace::metadata
