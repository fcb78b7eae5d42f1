#pragma once

#include <optional>
#include <string>
#include <vector>

#include <millrace/admin.h>

#include "cli/kit/command.h"

// What the commands for topics and groups share.
namespace millrace::cli {

// For changes, which may take a while. It throws within seconds if no broker answers, but then gives each
// call a minute.
Admin patient_admin(const kit::ClientFlags& flags);

// Throws `error`, with the nearest of `names` if there is one.
[[noreturn]] void throw_with_suggestion(const ClientError& error, std::string_view name,
                                        const std::vector<std::string>& names);
// Admin::describe_topic(), with a suggestion for a misspelled name.
TopicInfo find_topic(Admin& admin, const std::string& name);

// Those whose offsets can be asked for.
std::vector<TopicPartition> led_partitions(const TopicInfo& topic);

std::optional<int64_t> offset_of(const Offsets& offsets, const TopicPartition& partition);
// For a table: empty if there is none.
std::string cell(std::optional<int64_t> number);

// Where `topic trim` and `group seek` are to go. Exactly one of the first five must be given.
struct Destination {
  bool beginning = false;
  bool end = false;
  std::optional<int64_t> offset;
  std::optional<int64_t> time;
  std::optional<int64_t> shift;
  std::vector<int32_t> partitions;  // All, if none.

  // Adds --to-end, --to-offset, --to-time and --partitions; with `backwards`, --to-beginning and --by too.
  void add_options(kit::Command& command, bool backwards);
  // Throws if there is not exactly one.
  void check(bool backwards) const;
  // Throws if `topic` lacks one that was named.
  std::vector<TopicPartition> partitions_of(const TopicInfo& topic) const;
  // For each of `chosen`, an offset between its beginning and its end. A shift counts from `current`.
  Offsets resolve(Admin& admin, const std::vector<TopicPartition>& chosen, const Offsets& current) const;
};

}  // namespace millrace::cli
