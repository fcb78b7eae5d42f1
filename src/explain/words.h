#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <millrace/common.h>

// Numbers and lists as they stand in a sentence.
namespace millrace::explain {

// "1 record", "12,000 records"
std::string amount(int64_t count, std::string_view noun);
// Rounded: "250 ms", "9 seconds", "7 days"
std::string span(int64_t millis);
// Rounded: "300 bytes", "1.5 MiB"
std::string volume(int64_t bytes);

// "a", "a and b", "a, b and c". A long list ends in "and 3 more".
std::string listed(const std::vector<std::string>& items);
// "broker 1", "brokers 1 and 2"
std::string numbered(std::string_view noun, const std::vector<int32_t>& numbers);
// "partitions 0 and 2 of 'orders'", given in order of topic.
std::string named(const std::vector<TopicPartition>& partitions);

std::string capitalised(std::string text);
// With a full stop, unless it asks a question, as some errors do.
std::string ended(const std::string& text);
// As one word of a command that can be pasted into a shell.
std::string shell_word(std::string_view text);

}  // namespace millrace::explain
