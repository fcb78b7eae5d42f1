#include "coordinators/transactions/filter.h"

#include <re2/re2.h>

namespace millrace::coordinators {

TransactionFilter::TransactionFilter(const protocol::ListTransactionsRequest& request)
    : states_(request.state_filters.begin(), request.state_filters.end()),
      producer_ids_(request.producer_id_filters.begin(), request.producer_id_filters.end()),
      older_than_ms_(request.duration_filter) {
  if (request.transactional_id_pattern && !request.transactional_id_pattern->empty()) {
    pattern_ = std::make_unique<const re2::RE2>(*request.transactional_id_pattern, re2::RE2::Quiet);
  }
}

TransactionFilter::~TransactionFilter() = default;

bool TransactionFilter::is_valid() const { return !pattern_ || pattern_->ok(); }

bool TransactionFilter::matches(const std::string& transactional_id, const Transaction& transaction,
                                int64_t wall_ms) const {
  return (states_.empty() || states_.contains(name_of(transaction.status))) &&
         (producer_ids_.empty() || producer_ids_.contains(transaction.producer.id.value)) &&
         (older_than_ms_ < 0 || transaction.start_ms < wall_ms - older_than_ms_) &&
         (!pattern_ || re2::RE2::FullMatch(transactional_id, *pattern_));
}

}  // namespace millrace::coordinators
