#pragma once

#include <memory>
#include <set>
#include <string>

#include "coordinators/transactions/transaction.h"
#include "protocol/list_transactions.h"

namespace re2 {
class RE2;
}

namespace millrace::coordinators {

// Which transactions a ListTransactions asks for. Any thread.
class TransactionFilter {
 public:
  explicit TransactionFilter(const protocol::ListTransactionsRequest& request);
  ~TransactionFilter();

  // False if the pattern is not a regular expression.
  bool is_valid() const;
  bool matches(const std::string& transactional_id, const Transaction& transaction, int64_t wall_ms) const;

 private:
  std::set<std::string, std::less<>> states_;
  std::set<int64_t> producer_ids_;
  int64_t older_than_ms_;
  std::unique_ptr<const re2::RE2> pattern_;
};

}  // namespace millrace::coordinators
