#pragma once

#include <optional>

#include "replication/upkeep/holdings.h"

namespace millrace::replication {

namespace detail {

template <typename T>
using FirstAnswer = std::optional<io::Promise<Result<T>>>;

template <typename T>
io::Task<> answer_with(io::Future<Result<T>> work, FirstAnswer<T>& first) {
  Result<T> outcome = co_await work;
  if (first) std::exchange(first, std::nullopt)->set(std::move(outcome));
}

template <typename T>
io::Task<> answer_once_gone(const Holdings& holdings, PartitionPtr partition, FirstAnswer<T>& first) {
  while (holdings.holds(partition)) co_await io::sleep(std::chrono::seconds(1));
  if (first) std::exchange(first, std::nullopt)->set(fail(Errc::not_leader, "the replica is gone"));
}

}  // namespace detail

// Awaits a log's work, but only while the partition is held and its log works. On a disk that hangs the work
// never ends, and the job has other disks to see to.
template <typename T>
io::Task<Result<T>> while_held(const Holdings& holdings, PartitionPtr partition, io::Future<Result<T>> work) {
  detail::FirstAnswer<T> first(std::in_place);
  const io::Future<Result<T>> answer = first->future();
  io::Scope racing;
  racing.spawn(detail::answer_with<T>(std::move(work), first));
  racing.spawn(detail::answer_once_gone<T>(holdings, std::move(partition), first));
  co_return co_await answer;
}

}  // namespace millrace::replication
