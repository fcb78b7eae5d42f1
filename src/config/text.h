#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace millrace::config {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);

// The trimmed items of a list, without empty ones.
std::vector<std::string_view> split_list(std::string_view text, char separator = ',');

inline bool is_pem(std::string_view text) { return text.contains("-----BEGIN"); }

// Someone's text for a message: in quotes, on one line, cut if long. What may be a secret is left out.
std::string in_quotes(std::string_view text);

// The candidate that `name` is most likely a slip for, or nothing if none is close.
std::string_view nearest(std::string_view name, const std::vector<std::string_view>& candidates);

// "; did you mean X?", or nothing for an empty suggestion.
std::string did_you_mean(std::string_view suggestion);

}  // namespace millrace::config
