#include "migrate/comparison.h"

#include <algorithm>

#include "base/crc32c.h"
#include "records/reader.h"

namespace millrace::migrate {
namespace {

using records::BatchView;

constexpr std::array<std::string_view, 2> kNames = {"source", "target"};

Side other(Side side) { return side == kOriginal ? kCopy : kOriginal; }

uint32_t with_number(uint32_t so_far, int64_t number) {
  std::array<uint8_t, sizeof number> bytes{};
  store_big_endian(bytes.data(), number);
  return crc32c(bytes, so_far);
}

uint32_t with_field(uint32_t so_far, const records::NullableBytes& field) {
  return field ? crc32c(*field, with_number(so_far, std::ssize(*field))) : with_number(so_far, -1);
}

uint32_t digest_of(const records::Record& record) {
  uint32_t digest = with_field(with_field(with_number(0, record.timestamp), record.key), record.value);
  for (const records::Header& header : record.headers)
    digest = with_field(with_field(digest, as_bytes(header.key)), header.value);
  return digest;
}

std::optional<uint64_t> key_of(const records::Record& record) {
  if (!record.key) return std::nullopt;
  return std::hash<std::string_view>()(as_text(*record.key));
}

}  // namespace

Comparison::Comparison(int64_t from, int64_t to, bool compacts, size_t most_keys)
    : from_(from), to_(to), compacts_(compacts), most_keys_(most_keys), covered_{from, from} {}

std::optional<Side> Comparison::wanted() const {
  const Side side = covered_[kOriginal] <= covered_[kCopy] ? kOriginal : kCopy;
  return difference_.empty() && covered_[side] < to_ ? std::optional(side) : std::nullopt;
}

void Comparison::add(Side side, BatchView batch, bool aborted) {
  const int64_t base = batch.base_offset().value;
  covered_[side] = std::min(batch.next_offset().value, to_);
  bool is_sound = base >= to_ || batch.crc_ok();
  if (is_sound && base < to_ && batch.record_count() > 0) {
    if (!compacts_) {
      const int32_t count = batch.is_control() ? 0 : batch.record_count();
      // The first batch may begin before the range.
      const uint32_t digest = with_number(with_number(batch.crc(), base), aborted ? 1 : 0);
      entries_[side].push_back({std::max(base, from_), digest, count});
    } else if (!aborted && !batch.is_control()) {
      const Result<> read = records::for_each_record(batch, [&](const records::Record& record) {
        if (record.offset.value < from_ || record.offset.value >= to_) return;
        entries_[side].push_back(
            {record.offset.value, digest_of(record), 1, key_of(record), record.value.has_value()});
      });
      is_sound = read.has_value();
    }
  }
  if (!is_sound) difference_ = fmt::format("the {}'s batch at offset {} is damaged", kNames[side], base);
  merge();
}

void Comparison::merge() {
  for (bool moved = true; moved && difference_.empty();) {
    moved = false;
    for (const Side side : {kOriginal, kCopy}) {
      const std::deque<Entry>& others = entries_[other(side)];
      if (entries_[side].empty() || !difference_.empty()) continue;
      const Entry entry = entries_[side].front();
      if (others.empty() ? covered_[other(side)] <= entry.offset : others.front().offset < entry.offset)
        continue;
      entries_[side].pop_front();
      take(side, entry);
      moved = true;
    }
  }
}

// The other side has nothing before `entry`, and has shown whether it has that offset.
void Comparison::take(Side side, const Entry& entry) {
  std::deque<Entry>& others = entries_[other(side)];
  if (others.empty() || others.front().offset != entry.offset) {
    if (!compacts_)
      difference_ = fmt::format("only the {} has a batch at offset {}", kNames[side], entry.offset);
    has_lone_records_ = true;
    return remember(side, entry);
  }
  if (others.front().digest != entry.digest) {
    difference_ = fmt::format("the {} at offset {} differs", compacts_ ? "record" : "batch", entry.offset);
    return;
  }
  others.pop_front();
  remember(kOriginal, entry);
  remember(kCopy, entry);
  records_ += entry.records;
  checksum_ = with_number(with_number(checksum_, entry.offset), entry.digest);
}

void Comparison::remember(Side side, const Entry& entry) {
  if (!entry.key || *entry.key < lowest_key_ || *entry.key > highest_key_) return;
  Latest& latest = keys_.try_emplace(*entry.key, Latest{-1, -1}).first->second;
  latest[side] = entry.has_value ? entry.offset : -1;
  if (latest == Latest{-1, -1}) keys_.erase(*entry.key);
  while (keys_.size() > most_keys_) {
    highest_key_ = lowest_key_ + (highest_key_ - lowest_key_) / 2;
    boost::unordered::erase_if(keys_, [this](const auto& key) { return key.first > highest_key_; });
  }
}

bool Comparison::has_unequal_keys() const {
  return difference_.empty() && std::ranges::any_of(keys_, [](const auto& key) {
           return key.second[kOriginal] != key.second[kCopy];
         });
}

void Comparison::excuse(BatchView batch, bool aborted) {
  if (aborted || batch.is_control() || !batch.crc_ok()) return;
  // What cannot be read excuses nothing.
  std::ignore = records::for_each_record(batch, [this](const records::Record& record) {
    if (record.offset.value >= to_ && record.key) keys_.erase(*key_of(record));
  });
}

bool Comparison::begin_next_pass() {
  std::optional<std::pair<int64_t, Side>> first;
  for (const auto& [key, latest] : keys_) {
    if (latest[kOriginal] == latest[kCopy]) continue;
    const Side side = latest[kOriginal] > latest[kCopy] ? kOriginal : kCopy;
    if (!first || latest[side] < first->first) first = {latest[side], side};
  }
  if (first && difference_.empty()) {
    difference_ = fmt::format("the record at offset {} is the last of its key only on the {}", first->first,
                              kNames[first->second]);
  }
  if (!difference_.empty() || !has_lone_records_ || highest_key_ == UINT64_MAX) return false;
  const uint64_t width = highest_key_ - lowest_key_;
  lowest_key_ = highest_key_ + 1;
  highest_key_ = lowest_key_ + std::min(width, UINT64_MAX - lowest_key_);
  keys_.clear();
  covered_ = {from_, from_};
  records_ = checksum_ = 0;
  return true;
}

}  // namespace millrace::migrate
