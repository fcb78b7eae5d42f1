#include "cli/pipes/record_format.h"

#include <fmt/format.h>

#include "base/log.h"
#include "cli/kit/units.h"
#include "cli/pipes/spelling.h"
#include "config/text.h"

namespace millrace::cli {
namespace {

constexpr std::string_view kFields = "svkhtpoTdSK%";

void append_number(std::string& out, int64_t number) {
  const fmt::format_int digits(number);
  out.append(digits.data(), digits.size());
}

int64_t length_of(std::optional<std::string_view> bytes) { return bytes ? std::ssize(*bytes) : -1; }

}  // namespace

Result<RecordFormat> RecordFormat::parse(std::string_view format, Rules rules) {
  RecordFormat parsed;
  parsed.rules_ = rules;
  while (!format.empty()) {
    const size_t percent = format.find('%');
    MILLRACE_TRY_VALUE(text, unescaped(format.substr(0, percent)));
    parsed.parts_.push_back({std::move(text)});
    if (percent == std::string_view::npos) break;
    const std::string_view field = format.substr(percent, 2);
    if (field.size() < 2 || !kFields.contains(field[1])) {
      return fail(Errc::malformed, "{} is not one of %{}", config::in_quotes(field),
                  fmt::join(kFields, " %"));
    }
    parsed.parts_.back().field = field[1];
    format.remove_prefix(percent + 2);
  }
  return parsed;
}

Result<> RecordFormat::append(std::string& out, const ConsumedRecord& record) const {
  for (const Part& part : parts_) {
    out += part.text;
    if (part.field != 0) MILLRACE_TRY(append_field(out, part.field, record));
  }
  return {};
}

Result<> RecordFormat::append_field(std::string& out, char field, const ConsumedRecord& record) const {
  switch (field) {
    case 's':
    case 'v':
      append_bytes(out, record.value.value_or(""));
      break;
    case 'k':
      if (record.key && rules_.key_type != nullptr) {
        const auto text = rules_.key_type->decode(*record.key);
        if (!text) {
          return fail(Errc::malformed, "the key at offset {} of partition {} is no {}: {}", record.offset,
                      record.partition, rules_.key_type->name, text.error().message);
        }
        out += *text;
      } else {
        append_bytes(out, record.key.value_or(""));
      }
      break;
    case 'h':
      for (const Header& header : record.headers) {
        if (&header != record.headers.data()) out += ',';
        append_bytes(out, header.key);
        if (header.value) append_bytes(out += '=', *header.value);
      }
      break;
    case 't':
      append_bytes(out, record.topic);
      break;
    case 'p':
      append_number(out, record.partition);
      break;
    case 'o':
      append_number(out, record.offset);
      break;
    case 'T':
      append_number(out, record.timestamp);
      break;
    case 'd':
      out += kit::time_text(record.timestamp);
      break;
    case 'S':
      append_number(out, length_of(record.value));
      break;
    case 'K':
      append_number(out, length_of(record.key));
      break;
    default:
      out += field;
  }
  return {};
}

void RecordFormat::append_bytes(std::string& out, std::string_view bytes) const {
  if (rules_.printable) {
    out += log::printable(bytes);
  } else {
    out += bytes;
  }
}

}  // namespace millrace::cli
