#include "client/consumer/backlog.h"

#include <algorithm>

namespace millrace::client {
namespace {

using records::BatchView;
using records::wrapping_add;
using records::skimming::kMargin;

std::optional<std::string_view> text_at(const uint8_t* bytes, records::Extent extent) {
  if (extent.size < 0) return std::nullopt;
  return as_text({bytes + extent.position, static_cast<size_t>(extent.size)});
}

std::span<const Header> headers_at(const uint8_t* bytes, std::span<const records::Extent> fields,
                                   Parcel& parcel) {
  const std::span<Header> headers = parcel.make_headers(fields.size() / 2);
  for (size_t index = 0; index < headers.size(); ++index) {
    headers[index] = {*text_at(bytes, fields[2 * index]), text_at(bytes, fields[2 * index + 1])};
  }
  return headers;
}

}  // namespace

Result<int64_t> Backlog::add(Fetched fetched, int64_t from) {
  // A broker sends the first batch whole, whatever the limits.
  MILLRACE_TRY(BatchView::parse(fetched.batches));
  size_t size = 0;
  int64_t next = from;
  for (const BatchView batch : records::Batches(fetched.batches)) {
    size += batch.size();
    next = batch.next_offset().value;
  }
  if (next <= from) return fail(Errc::corrupt_batch, "the broker sent batches that end at offset {}", next);
  fetched.batches = fetched.batches.first(size);
  std::ranges::sort(fetched.aborted, {}, &Fetched::Aborted::first_offset);
  bytes_ += size;
  queue_.push_back(std::make_shared<const Fetched>(std::move(fetched)));
  return next;
}

void Backlog::clear() {
  queue_.clear();
  bytes_ = read_bytes_ = aborts_begun_ = 0;
  aborting_.clear();
  open_.reset();
}

Result<> Backlog::read(Parcel& parcel, Position& position) {
  while (!queue_.empty() && (open_ ? parcel.has_room() : parcel.wants_batch())) {
    if (open_) {
      MILLRACE_TRY(read_open_batch(parcel, position));
      continue;
    }
    const BatchView batch(queue_.front()->batches.subspan(read_bytes_));
    if (rules_.checks_crcs && !batch.crc_ok()) {
      return fail(Errc::corrupt_batch, "the batch does not match its checksum");
    }
    if (is_for_reader(batch) && batch.last_offset().value >= position.offset) {
      MILLRACE_TRY(open(batch, parcel));
    } else {
      pass(batch, position);
    }
  }
  return {};
}

// A producer has one transaction at a time, so its next marker is the one that aborts.
bool Backlog::is_for_reader(BatchView batch) {
  if (rules_.isolation == Isolation::read_committed && batch.is_transactional()) {
    const std::vector<Fetched::Aborted>& aborted = queue_.front()->aborted;
    while (aborts_begun_ < aborted.size() &&
           aborted[aborts_begun_].first_offset <= batch.last_offset().value) {
      aborting_.insert(aborted[aborts_begun_++].producer);
    }
    if (batch.is_control()) aborting_.erase(batch.producer_id());
    if (aborting_.contains(batch.producer_id())) return false;
  }
  return !batch.is_control() && batch.record_count() != 0;
}

Result<> Backlog::open(BatchView batch, Parcel& parcel) {
  if (batch.codec() == records::Codec::none) {
    const ByteView readable(batch.body().data(), std::to_address(queue_.front()->frame.view().end()));
    open_ = OpenBatch{batch, nullptr, {readable, batch.body().size(), batch.record_count()}};
    return {};
  }
  MILLRACE_TRY_VALUE(expanded, expand(batch));
  parcel.count_expanded(expanded->capacity());
  open_ = OpenBatch{batch, expanded, {*expanded, expanded->size() - kMargin, batch.record_count()}};
  return {};
}

// The records, and a margin after them.
Result<std::shared_ptr<const Bytes>> Backlog::expand(BatchView batch) {
  records::Decompressor source(batch.codec(), batch.body(), rules_.max_expanded_batch);
  auto expanded = std::make_shared<Bytes>();
  for (int pieces = 0;; ++pieces) {
    const Result<ByteView> piece = source.next();
    if (!piece && piece.error().code == Errc::batch_too_large) {
      return fail(Errc::batch_too_large,
                  "the batch decompresses to more than {} bytes; raise fetch.max.bytes",
                  rules_.max_expanded_batch);
    }
    if (!piece) return fail(piece.error());
    if (piece->empty()) break;
    // Most batches are one piece, and the others are about as large as the one before.
    if (pieces == 0) expanded->reserve(piece->size() + kMargin);
    if (pieces == 1) expanded->reserve(last_expanded_size_ + last_expanded_size_ / 8);
    expanded->insert(expanded->end(), piece->begin(), piece->end());
  }
  expanded->resize(expanded->size() + kMargin);
  last_expanded_size_ = expanded->size();
  return expanded;
}

Result<> Backlog::read_open_batch(Parcel& parcel, Position& position) {
  parcel.keep(queue_.front());
  if (open_->expanded) parcel.keep(open_->expanded);
  const BatchView batch = open_->header;
  records::RecordCursor& cursor = open_->cursor;
  const std::string_view topic = queue_.front()->partition.topic;
  const int32_t partition = queue_.front()->partition.partition;
  const bool is_stamped = batch.timestamp_type() == records::TimestampType::log_append_time;

  while (!cursor.done()) {
    if (!parcel.has_room()) return {};
    records::RecordLayout record;
    if (!cursor.next(record, header_fields_)) break;
    if (record.offset_delta < 0 || record.offset_delta > batch.last_offset_delta()) {
      return fail(Errc::invalid_record, "a record's offset lies outside its batch");
    }
    const int64_t offset = wrapping_add(batch.base_offset().value, record.offset_delta);
    if (offset < position.offset) continue;
    const uint8_t* bytes = cursor.data();
    parcel.add(
        {topic, partition, offset,
         is_stamped ? batch.max_timestamp() : wrapping_add(batch.base_timestamp(), record.timestamp_delta),
         text_at(bytes, record.key), text_at(bytes, record.value),
         header_fields_.empty() ? std::span<const Header>() : headers_at(bytes, header_fields_, parcel)});
    position = {wrapping_add(offset, 1), batch.leader_epoch()};
  }
  MILLRACE_TRY(cursor.finish());
  open_.reset();
  pass(batch, position);
  return {};
}

// Compaction may have taken a batch's last records, but it keeps their offsets.
void Backlog::pass(BatchView batch, Position& position) {
  if (batch.next_offset().value > position.offset)
    position = {batch.next_offset().value, batch.leader_epoch()};
  read_bytes_ += batch.size();
  if (read_bytes_ < queue_.front()->batches.size()) return;
  bytes_ -= read_bytes_;
  queue_.pop_front();
  read_bytes_ = aborts_begun_ = 0;
  aborting_.clear();
}

}  // namespace millrace::client
