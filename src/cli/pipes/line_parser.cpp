#include "cli/pipes/line_parser.h"

#include "config/text.h"

namespace millrace::cli {

bool LineParser::is_blank(std::string_view line) const {
  if (!rules_.json && !rules_.key_separator) return false;
  return config::trim(line).empty() && (rules_.json || !line.contains(*rules_.key_separator));
}

Result<const Record*> LineParser::parse(std::string_view line) {
  record_.key = rules_.key;
  record_.headers.clear();
  MILLRACE_TRY(rules_.json ? take_json(line) : take_text(line));
  add_headers(rules_.headers);
  if (rules_.partition || rules_.repartition) record_.partition = rules_.partition;
  if (rules_.empty_is_null && record_.key == "") record_.key.reset();
  if (rules_.empty_is_null && record_.value == "") record_.value.reset();
  if (rules_.key_type != nullptr && record_.key && !json_.key_was_hex) {
    auto encoded = rules_.key_type->encode(*record_.key);
    if (!encoded) return fail(Errc::malformed, "the key {}", encoded.error().message);
    record_.key = encoded_key_ = std::move(*encoded);
  }
  return &record_;
}

Result<> LineParser::take_text(std::string_view line) {
  if (const auto& separator = rules_.key_separator) {
    const size_t at = line.find(*separator);
    if (at == std::string_view::npos) {
      return fail(Errc::malformed, "{} has no {} after its key", config::in_quotes(line),
                  config::in_quotes(*separator));
    }
    record_.key = line.substr(0, at);
    line.remove_prefix(at + separator->size());
  }
  record_.value = line;
  return {};
}

Result<> LineParser::take_json(std::string_view line) {
  MILLRACE_TRY_VALUE(parsed, parse_json_record(line));
  json_ = std::move(parsed);
  if (json_.has_key) record_.key = json_.key;
  record_.value = json_.value;
  record_.partition = json_.partition;
  record_.timestamp = json_.timestamp;
  add_headers(json_.headers);
  return {};
}

void LineParser::add_headers(const std::vector<OwnedHeader>& headers) {
  for (const OwnedHeader& header : headers) record_.headers.push_back({header.key, header.value});
}

}  // namespace millrace::cli
