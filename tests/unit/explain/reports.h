#pragma once

#include <gtest/gtest.h>

#include "explain/findings.h"

namespace millrace::explain {

using Codes = std::vector<std::string>;

inline Codes codes_of(const Report& report, Severity severity) {
  Codes codes;
  for (const Finding& finding : report.findings) {
    if (finding.severity == severity) codes.push_back(finding.code);
  }
  return codes;
}

inline Codes problems_in(const Report& report) { return codes_of(report, Severity::problem); }
inline Codes notes_in(const Report& report) { return codes_of(report, Severity::note); }

// Whether the text or the fix of the first finding with `code` has `words`.
inline testing::AssertionResult says(const Report& report, std::string_view code, std::string_view words) {
  const auto finding = std::ranges::find(report.findings, code, &Finding::code);
  if (finding == report.findings.end()) return testing::AssertionFailure() << "no finding is " << code;
  const std::string said = finding->text + " " + finding->fix;
  return (said.contains(words) ? testing::AssertionSuccess() : testing::AssertionFailure()) << said;
}

inline constexpr int64_t kMinute = 60'000;
inline constexpr int64_t kHour = 60 * kMinute;
inline constexpr int64_t kNow = 1000 * kHour;

}  // namespace millrace::explain
