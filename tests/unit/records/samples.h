#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "records/builder.h"
#include "records/reader.h"

namespace millrace::records {

inline constexpr std::array kCodecs = {Codec::none, Codec::gzip, Codec::snappy, Codec::lz4, Codec::zstd};

using Text = std::optional<std::string>;

struct OwnedRecord {
  int64_t timestamp = 0;
  Text key;
  Text value;
  std::vector<std::pair<std::string, Text>> headers;

  bool operator==(const OwnedRecord&) const = default;
};

inline NullableBytes view_of(const Text& text) {
  return text ? NullableBytes(as_bytes(*text)) : std::nullopt;
}
inline Text text_of(NullableBytes bytes) { return bytes ? Text(as_text(*bytes)) : std::nullopt; }

inline SharedBytes build(const std::vector<OwnedRecord>& records, const BatchOptions& options = {}) {
  BatchBuilder builder(options);
  for (const OwnedRecord& record : records) {
    std::vector<Header> headers;
    headers.reserve(record.headers.size());
    for (const auto& [key, value] : record.headers) headers.push_back({key, view_of(value)});
    builder.add(record.timestamp, view_of(record.key), view_of(record.value), headers);
  }
  return builder.build();
}

inline Result<std::vector<OwnedRecord>> read_all(ByteView batch) {
  std::vector<OwnedRecord> records;
  MILLRACE_TRY(for_each_record(BatchView(batch), [&](const Record& record) {
    records.push_back({record.timestamp, text_of(record.key), text_of(record.value)});
    for (const Header& header : record.headers)
      records.back().headers.emplace_back(header.key, text_of(header.value));
  }));
  return records;
}

// Spaces are ignored.
inline Bytes from_hex(std::string digits) {
  std::erase(digits, ' ');
  Bytes bytes;
  for (size_t at = 0; at < digits.size(); at += 2) {
    bytes.push_back(static_cast<uint8_t>(std::stoi(digits.substr(at, 2), nullptr, 16)));
  }
  return bytes;
}

}  // namespace millrace::records
