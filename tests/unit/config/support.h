#pragma once

#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "config/load.h"

namespace millrace::config {

inline Sources file(std::string text) {
  return {.file = PropertiesFile{"server.properties", std::move(text)}};
}

inline Loaded accepted(const Sources& sources) {
  auto loaded = load(sources);
  if (loaded) return std::move(*loaded);
  ADD_FAILURE() << loaded.error().message;
  return {};
}

template <typename T>
std::string refusal(const Result<T>& result, Errc code = Errc::invalid_config) {
  if (result) return "accepted";
  EXPECT_EQ(result.error().code, code) << result.error().message;
  return result.error().message;
}

inline std::string refusal(const Sources& sources) { return refusal(load(sources)); }

inline testing::AssertionResult has(std::string_view text, std::string_view part) {
  if (text.contains(part)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

}  // namespace millrace::config
