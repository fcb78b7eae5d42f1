#include "client/consumer/parcel.h"

#include <algorithm>

namespace millrace::client {
namespace {

constexpr size_t kFirstRecords = 1024;
constexpr size_t kHeadersInBlock = 512;

}  // namespace

void Parcel::keep(std::shared_ptr<const void> buffer) {
  if (!contents_) {
    contents_ = std::make_shared<Contents>();
    contents_->records.reserve(std::min(room_, kFirstRecords));
  }
  auto& buffers = contents_->buffers;
  if (buffers.empty() || buffers.back() != buffer) buffers.push_back(std::move(buffer));
}

std::span<Header> Parcel::make_headers(size_t count) {
  auto& blocks = contents_->header_blocks;
  if (blocks.empty() || blocks.back().capacity() - blocks.back().size() < count) {
    blocks.emplace_back().reserve(std::max(count, kHeadersInBlock));
  }
  blocks.back().resize(blocks.back().size() + count);
  header_bytes_ += count * sizeof(Header);
  if (header_bytes_ >= kMostExpanded) room_ = 0;
  return std::span(blocks.back()).last(count);
}

Records Parcel::seal() && {
  if (empty()) return {};
  const std::span<const ConsumedRecord> records = contents_->records;
  return {records, std::move(contents_)};
}

}  // namespace millrace::client
