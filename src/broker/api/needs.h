#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "security/acl.h"

// What a handler needs of its client. A handler declares its needs as its parameters after the message, and
// those parameters are the only way to put a question to the authorizer: only serve() can make them.
namespace millrace::broker {

struct Request;
class Gate;

// One bit for each need.
using Needs = uint64_t;

constexpr Needs need_of(security::ResourceType type, security::Operation operation) {
  constexpr int kOperations = 16;
  const int row = std::to_underlying(type) - std::to_underlying(security::ResourceType::topic);
  return Needs{1} << (row * kOperations + std::to_underlying(operation));
}

// Anybody who has passed the listener's login may send it.
struct OpenToAll {
  static constexpr Needs kNeed = 0;
};

// One of Millrace's own APIs: served only to other brokers, and never advertised.
struct BrokersOnly {
  static constexpr Needs kNeed = 0;
};

// The question that every May asks, whatever its type.
class Check {
 public:
  // A denial is logged.
  [[nodiscard]] bool operator()(std::string_view name) const { return is_free() || decide(name, true); }
  // For filtering a list, or for the first of two ways to be allowed: a denial is not logged.
  [[nodiscard]] bool quietly(std::string_view name) const { return is_free() || decide(name, false); }
  // Whether there is any name for which it is allowed. A denial is not logged.
  [[nodiscard]] bool on_some() const { return is_free() || decide_on_some(); }
  // All that the client may do to the resource, as bits at the numbers of the operations.
  int32_t operations(std::string_view name) const;
  // False if there is no authorizer, so that work which only serves a check can be skipped.
  bool is_enforced() const { return !is_free(); }

 protected:
  Check(Request* request, security::ResourceType type, security::Operation operation)
      : request_(request), type_(type), operation_(operation) {}

 private:
  bool is_free() const { return request_ == nullptr; }
  bool decide(std::string_view name, bool logs) const;
  bool decide_on_some() const;

  Request* request_;  // Null without an authorizer.
  security::ResourceType type_;
  security::Operation operation_;
};

// Valid on the request's loop, while its handler runs.
template <security::ResourceType type, security::Operation operation>
class May : public Check {
 public:
  static constexpr Needs kNeed = need_of(type, operation);

 private:
  friend Gate;
  explicit May(Request* request) : Check(request, type, operation) {}
};

template <security::Operation operation>
using OnTopic = May<security::ResourceType::topic, operation>;
template <security::Operation operation>
using OnGroup = May<security::ResourceType::group, operation>;
template <security::Operation operation>
using OnTransactionalId = May<security::ResourceType::transactional_id, operation>;

// There is one cluster, so these take no name.
template <security::Operation operation>
class OnCluster {
 public:
  static constexpr Needs kNeed = need_of(security::ResourceType::cluster, operation);

  [[nodiscard]] bool operator()() const { return check_(security::kClusterResource); }
  [[nodiscard]] bool quietly() const { return check_.quietly(security::kClusterResource); }
  int32_t operations() const { return check_.operations(security::kClusterResource); }

 private:
  friend Gate;
  explicit OnCluster(May<security::ResourceType::cluster, operation> check) : check_(check) {}

  May<security::ResourceType::cluster, operation> check_;
};

}  // namespace millrace::broker
