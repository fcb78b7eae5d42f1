#include "config/jaas.h"

#include <algorithm>
#include <optional>

#include "config/text.h"

namespace millrace::config {
namespace {

constexpr std::string_view kBlanks = " \t\f\r\n";

// Takes words, quoted texts and marks off the front of the text.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool at_end() {
    skip_blanks_and_comments();
    return rest_.empty();
  }

  bool take(char mark) {
    if (at_end() || rest_.front() != mark) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Nothing before a mark, at the end, or for a quote that is not closed.
  std::optional<std::string> word() {
    if (take('"')) return quoted('"');
    if (take('\'')) return quoted('\'');
    const size_t size = std::min(rest_.find_first_of(" \t\f\r\n=;\"'"), rest_.size());
    if (size == 0) return std::nullopt;
    std::string found(rest_.substr(0, size));
    rest_.remove_prefix(size);
    return found;
  }

 private:
  void skip_past(size_t position, size_t size) {
    rest_.remove_prefix(position == std::string_view::npos ? rest_.size() : position + size);
  }

  void skip_blanks_and_comments() {
    for (;;) {
      skip_past(rest_.find_first_not_of(kBlanks), 0);
      if (rest_.starts_with("//")) {
        skip_past(rest_.find('\n'), 1);
      } else if (rest_.starts_with("/*")) {
        skip_past(rest_.find("*/", 2), 2);
      } else {
        return;
      }
    }
  }

  // What follows a backslash, read as Java's StreamTokenizer does, or a password would differ from Kafka's.
  char escaped() {
    const auto is_octal = [&] { return !rest_.empty() && rest_.front() >= '0' && rest_.front() <= '7'; };
    if (!is_octal()) {
      const char letter = next();
      const size_t control = std::string_view("abfnrtv").find(letter);
      return control == std::string_view::npos ? letter : "\a\b\f\n\r\t\v"[control];
    }
    int code = 0;
    for (int left = rest_.front() <= '3' ? 3 : 2; left > 0 && is_octal(); --left)
      code = code * 8 + (next() - '0');
    return static_cast<char>(code);
  }

  std::optional<std::string> quoted(char quote) {
    for (std::string found; !rest_.empty();) {
      const char letter = next();
      if (letter == quote) return found;
      found += letter == '\\' && !rest_.empty() ? escaped() : letter;
    }
    return std::nullopt;
  }

  char next() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  std::string_view rest_;
};

bool is_flag(std::string_view word) {
  const std::string flag = lowercase(word);
  return flag == "required" || flag == "requisite" || flag == "sufficient" || flag == "optional";
}

std::unexpected<Error> malformed(std::string_view problem) {
  return fail(Errc::invalid_config,
              R"(sasl.jaas.config {}; write it as LoginModule required name="value" ...; )"
              R"(with a \ at the end of each line but the last)",
              problem);
}

}  // namespace

Result<JaasModule> parse_jaas(std::string_view text) {
  Scanner scanner(text);
  auto name = scanner.word();
  const auto flag = scanner.word();
  if (!name || !flag || !is_flag(*flag))
    return malformed("does not begin with a login module and `required`");
  JaasModule module{std::move(*name)};
  for (size_t count = 1; !scanner.take(';'); ++count) {
    if (scanner.at_end()) return malformed("does not end in a semicolon");
    auto option = scanner.word();
    auto value = option && scanner.take('=') ? scanner.word() : std::nullopt;
    if (!value) return malformed(fmt::format("has no value, or an open quote, in option number {}", count));
    module.options.insert_or_assign(std::move(*option), std::move(*value));
  }
  if (!scanner.at_end()) return malformed("goes on after the semicolon that ends its one login module");
  return module;
}

}  // namespace millrace::config
