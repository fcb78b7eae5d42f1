#include "security/principal_rules.h"

#include <algorithm>
#include <locale>
#include <optional>
#include <stdexcept>
#include <vector>

#include <re2/re2.h>

#include "base/log.h"

namespace millrace::security {
namespace {

constexpr std::string_view kBlank = " \t\r\n\f\v";
constexpr int kNoGroup = -1;

// Text, and then what a group matched.
struct Piece {
  std::string text;
  int group = kNoGroup;
};

enum class Case { kept, lower, upper };

struct Rule {
  std::unique_ptr<RE2> pattern;  // Null for DEFAULT.
  std::vector<Piece> replacement;
  Case letters = Case::kept;
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(characters)));
}

// Up to the next slash that no backslash guards.
std::optional<std::string_view> take_field(std::string_view& text) {
  for (size_t i = 0; i < text.size(); i += text[i] == '\\' ? 2 : 1) {
    if (text[i] != '/') continue;
    const std::string_view field = text.substr(0, i);
    text.remove_prefix(i + 1);
    return field;
  }
  return std::nullopt;
}

Result<std::unique_ptr<RE2>> compile(std::string_view java) {
  // Java's (?<name>...) is RE2's (?P<name>...).
  static const RE2 named_group(R"((^|[^\\])\(\?<([A-Za-z]))");
  std::string text(java);
  RE2::GlobalReplace(&text, named_group, R"(\1(?P<\2)");
  auto pattern = std::make_unique<RE2>(text, RE2::Quiet);
  if (pattern->ok()) return pattern;
  return fail(Errc::invalid_config,
              "its pattern is not one of RE2, which has no look-around or back-references: {}",
              log::printable(pattern->error()));
}

// What follows a dollar. A number beyond the pattern's groups is no reference, and stays as it is.
Result<int> take_group(std::string_view& text, const RE2& pattern) {
  if (take(text, "{")) {
    const size_t end = text.find('}');
    const auto named = pattern.NamedCapturingGroups().find(std::string(text.substr(0, end)));
    if (end == std::string_view::npos || named == pattern.NamedCapturingGroups().end())
      return fail(Errc::invalid_config, "its replacement names a group that its pattern does not have");
    text.remove_prefix(end + 1);
    return named->second;
  }
  if (text.empty() || !is_digit(text.front()))
    return fail(Errc::invalid_config, "a $ in its replacement needs a group after it, or a \\ before it");
  int group = kNoGroup;
  for (; !text.empty() && is_digit(text.front()); text.remove_prefix(1)) {
    const int longer = std::max(group, 0) * 10 + (text.front() - '0');
    if (longer > pattern.NumberOfCapturingGroups()) break;
    group = longer;
  }
  return group;
}

Result<std::vector<Piece>> parse_replacement(std::string_view text, const RE2& pattern) {
  std::vector<Piece> pieces(1);
  while (!text.empty()) {
    if (take(text, "$")) {
      MILLRACE_TRY_VALUE(group, take_group(text, pattern));
      if (group == kNoGroup) pieces.back().text += '$';
      pieces.back().group = group;
      pieces.emplace_back();
      continue;
    }
    take(text, "\\");  // A field never ends with an odd one.
    pieces.back().text += text.front();
    text.remove_prefix(1);
  }
  return pieces;
}

Result<Rule> take_rule(std::string_view& text) {
  Rule rule;
  if (!take(text, "DEFAULT")) {
    const auto pattern = take(text, "RULE:") ? take_field(text) : std::nullopt;
    const auto replacement = pattern ? take_field(text) : std::nullopt;
    if (!replacement) return fail(Errc::invalid_config, "write DEFAULT or RULE:pattern/replacement/");
    MILLRACE_TRY_VALUE(compiled, compile(*pattern));
    MILLRACE_TRY_VALUE(pieces, parse_replacement(*replacement, *compiled));
    rule = {std::move(compiled), std::move(pieces)};
    if (take(text, "L")) {
      rule.letters = Case::lower;
    } else if (take(text, "U")) {
      rule.letters = Case::upper;
    }
  }
  skip(text, kBlank);
  if (!text.empty() && !text.starts_with(',')) {
    return fail(Errc::invalid_config, "a comma must follow it{}",
                rule.pattern ? ", after an optional L or U; write a slash within a rule as \\/" : "");
  }
  return rule;
}

// How many bytes the UTF-8 character that begins with `first` has.
size_t width_of(char first) {
  return static_cast<size_t>(std::max(1, std::countl_one(static_cast<uint8_t>(first))));
}

// Every match is replaced, as by Java's replaceAll(): so is an empty one at the end, after "(.*)".
std::string replace_all(const Rule& rule, std::string_view subject) {
  std::vector<re2::StringPiece> groups(static_cast<size_t>(rule.pattern->NumberOfCapturingGroups()) + 1);
  const re2::StringPiece text(subject.empty() ? "" : subject.data(), subject.size());
  std::string out;
  size_t copied = 0;
  for (size_t from = 0;
       from <= text.size() && rule.pattern->Match(text, from, text.size(), RE2::UNANCHORED, groups.data(),
                                                  static_cast<int>(groups.size()));) {
    const auto begin = static_cast<size_t>(groups[0].data() - text.data());
    out += subject.substr(copied, begin - copied);
    for (const Piece& piece : rule.replacement) {
      out += piece.text;
      if (piece.group == kNoGroup) continue;
      const re2::StringPiece matched = groups[static_cast<size_t>(piece.group)];
      out.append(matched.begin(), matched.end());
    }
    from = copied = begin + groups[0].size();
    if (groups[0].empty()) from += from < text.size() ? width_of(text[from]) : 1;
  }
  return out += subject.substr(copied);
}

// Knows every alphabet, whatever the process's locale is.
const std::locale& unicode() {
  static const std::locale locale = [] {
    try {
      return std::locale("C.UTF-8");
    } catch (const std::runtime_error&) {
      return std::locale::classic();
    }
  }();
  return locale;
}

std::string with_case(const std::string& text, Case letters) {
  if (letters == Case::kept) return text;
  const auto& coding = std::use_facet<std::codecvt<wchar_t, char, std::mbstate_t>>(unicode());
  std::mbstate_t state{};
  std::wstring wide(text.size(), L'\0');
  const char* narrow_read = nullptr;
  wchar_t* wide_end = nullptr;
  if (coding.in(state, text.data(), text.data() + text.size(), narrow_read, wide.data(),
                wide.data() + wide.size(), wide_end) != std::codecvt_base::ok) {
    return text;
  }
  const auto& alphabet = std::use_facet<std::ctype<wchar_t>>(unicode());
  letters == Case::lower ? alphabet.tolower(wide.data(), wide_end) : alphabet.toupper(wide.data(), wide_end);
  std::string out(4 * wide.size(), '\0');
  const wchar_t* wide_read = nullptr;
  char* narrow_end = nullptr;
  coding.out(state, wide.data(), wide_end, wide_read, out.data(), out.data() + out.size(), narrow_end);
  return {out.data(), narrow_end};
}

}  // namespace

struct PrincipalRules::Rules {
  std::vector<Rule> list;
};

Result<PrincipalRules> PrincipalRules::parse(std::string_view text) {
  auto rules = std::make_shared<Rules>();
  const std::string between = std::string(kBlank) + ',';
  for (skip(text, between); !text.empty(); skip(text, between)) {
    const std::string_view rest = text;
    Result<Rule> rule = take_rule(text);
    if (!rule) {
      return fail(Errc::invalid_config, "ssl.principal.mapping.rules: rule {}, at \"{}\", is invalid: {}",
                  rules->list.size() + 1, log::printable(rest.substr(0, 100)), rule.error().message);
    }
    rules->list.push_back(std::move(*rule));
  }
  PrincipalRules parsed;
  parsed.rules_ = std::move(rules);
  return parsed;
}

Result<std::string> PrincipalRules::user_of(std::string_view subject) const {
  if (!rules_) return std::string(subject);
  for (const Rule& rule : rules_->list) {
    if (!rule.pattern) return std::string(subject);
    if (RE2::FullMatch({subject.data(), subject.size()}, *rule.pattern))
      return with_case(replace_all(rule, subject), rule.letters);
  }
  return fail(Errc::authentication_failed, "no rule in ssl.principal.mapping.rules matches the subject {}",
              log::printable(subject));
}

}  // namespace millrace::security
