#include "cli/consume.h"

#include "cli/kit/progress.h"
#include "cli/kit/stop.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "cli/pipes/arguments.h"
#include "cli/pipes/last_records.h"
#include "cli/pipes/record_writer.h"
#include "config/text.h"
#include "config/value.h"
#include "io/real/standard_streams.h"

namespace millrace::cli {
namespace {

struct ConsumeOptions {
  kit::ClientFlags client;
  std::string topic;
  std::vector<std::string> partitions;
  std::optional<std::string> group;
  bool from_beginning = false;
  std::optional<int64_t> last;
  std::optional<int64_t> offset;
  std::optional<int64_t> since;
  std::optional<int64_t> until;
  std::optional<int64_t> count;
  bool exits = false;
  std::optional<std::string> format;
  const KeyType* key_type = nullptr;
};

std::set<int64_t> chosen_partitions(const ConsumeOptions& options) {
  std::set<int64_t> numbers;
  for (const std::string& list : options.partitions) {
    std::vector<std::string_view> items = config::split_list(list);
    if (items.empty()) items.push_back(list);
    for (const std::string_view item : items) {
      const auto number = config::parse_integer(item);
      if (!number || *number < 0) {
        throw kit::UsageError(
            fmt::format("--partition: {} is not a partition's number", config::in_quotes(item)));
      }
      numbers.insert(*number);
    }
  }
  return numbers;
}

std::optional<RecordFormat> chosen_format(const ConsumeOptions& options) {
  if (options.client.json && options.format) throw kit::UsageError("--format excludes --json");
  if (options.client.json) return std::nullopt;
  auto format = RecordFormat::parse(options.format.value_or("%s\n"),
                                    {.key_type = options.key_type, .printable = kit::output_is_terminal()});
  if (!format) throw kit::UsageError("--format: " + format.error().message);
  return std::move(*format);
}

Settings given_settings(const ConsumeOptions& options) {
  for (const std::string& text : options.client.overrides) {
    if (!options.group && kit::split_setting("-X", text).first == "group.id") {
      throw kit::UsageError("-X group.id joins no group; give --group");
    }
  }
  Settings defaults{{"isolation.level", "read_committed"}};
  // Each step back waits for the fetch that the step before left open at the end.
  if (options.last) defaults["fetch.max.wait.ms"] = "100";
  return options.client.settings(defaults);
}

bool resets_to_beginning(const Settings& settings) {
  const auto reset = settings.find("auto.offset.reset");
  return reset != settings.end() && config::lowercase(reset->second) == "earliest";
}

// To start at the end and stop there would give nothing. Only a group may have a reason to.
bool starts_at_beginning(const ConsumeOptions& options, const Settings& given) {
  const bool stops_at_once = options.exits || options.until.value_or(INT64_MAX) <= kit::now_millis();
  const bool group_has_chosen = options.group && given.contains("auto.offset.reset");
  return options.from_beginning || resets_to_beginning(given) || (stops_at_once && !group_has_chosen);
}

Settings chosen_settings(const ConsumeOptions& options, Settings settings, bool at_beginning) {
  if (options.group) {
    settings["group.id"] = *options.group;
    if (at_beginning) settings["auto.offset.reset"] = "earliest";
  } else if (options.exits || options.until) {
    // Here the reset serves only a reader whom retention has overtaken. A run that ends must not hide a gap.
    if (!resets_to_beginning(settings)) settings["auto.offset.reset"] = "none";
  } else {
    settings.try_emplace("auto.offset.reset", "earliest");
  }
  return settings;
}

Offsets start_of_last(TopicReader& reader, int64_t count, const Offsets& ends) {
  const Scan scan = [&](const Offsets& from, const Offsets& to, const auto& each) {
    reader.start_at(from);
    for (reader.stop_at(to); !reader.finished();) {
      for (const ConsumedRecord* record : reader.next()) each(*record);
    }
  };
  return cli::start_of_last(count, reader.offsets_at(kBeginning), ends, scan);
}

Offsets start_at_offset(TopicReader& reader, int64_t offset, const Offsets& ends) {
  Offsets starts = reader.offsets_at(kBeginning);
  for (auto& [partition, start] : starts) {
    if (offset < start || offset > ends.at(partition)) {
      throw std::runtime_error(fmt::format("offset {} is not in partition {}, which runs from {} to {}",
                                           offset, partition.partition, start, ends.at(partition)));
    }
    start = offset;
  }
  return starts;
}

void position(TopicReader& reader, const ConsumeOptions& options, bool at_beginning) {
  const Offsets ends = reader.offsets_at(kEnd);
  if (options.group) {
    reader.join();
  } else if (options.last) {
    reader.start_at(start_of_last(reader, *options.last, ends));
  } else if (options.offset) {
    reader.start_at(start_at_offset(reader, *options.offset, ends));
  } else if (options.since || at_beginning) {
    reader.start_at(reader.offsets_at(options.since.value_or(kBeginning)));
  } else {
    reader.start_at(ends);
    if (io::is_terminal(stderr))
      kit::note("Waiting for new records. --from-beginning or --last N shows earlier ones.");
  }
  if (options.exits) reader.stop_at(ends);
  if (options.until) reader.stop_at_time(*options.until);
}

// False if it was interrupted.
bool copy_out(TopicReader& reader, RecordWriter& writer, const ConsumeOptions& options) {
  kit::Progress progress;
  // What goes into a pipe may come out on the same terminal.
  const bool shows_progress = io::output_is_file();
  std::vector<const ConsumedRecord*> due;
  for (int64_t written = 0; !reader.finished() && written != options.count;) {
    if (kit::stop_requested()) return false;
    due.clear();
    for (const ConsumedRecord* record : reader.next()) {
      if (!options.since || record->timestamp >= *options.since) due.push_back(record);
    }
    const auto wanted =
        std::min(due.size(), static_cast<size_t>(options.count.value_or(INT64_MAX) - written));
    const size_t done = writer.write(RecordList(due).first(wanted));
    reader.put_back(RecordList(due).subspan(done));
    written += static_cast<int64_t>(done);
    if (writer.trouble() || (due.empty() && io::output_is_closed())) break;
    if (done < wanted) return false;
    if (shows_progress && progress.due()) progress.show(kit::counted(written, "record"));
  }
  return true;
}

int consume(const ConsumeOptions& options) {
  if (options.since && options.until && *options.since >= *options.until) {
    throw kit::UsageError("--since must be before --until");
  }
  if (options.group == "") throw kit::UsageError("--group: it is empty");
  or_usage_error(io::require_open(stdout, "standard output"));
  RecordWriter writer(chosen_format(options));
  const Settings given = given_settings(options);
  const bool at_beginning = starts_at_beginning(options, given);
  TopicReader reader(chosen_settings(options, given, at_beginning), options.topic,
                     chosen_partitions(options));
  position(reader, options, at_beginning);
  io::survive_closed_output();
  kit::catch_stop_signals();
  const bool completed = copy_out(reader, writer, options);
  try {
    reader.commit();
  } catch (const ClientError& error) {
    throw std::runtime_error(
        fmt::format("the last commit failed, so records will be read again: {}", error.what()));
  }
  if (const auto& trouble = writer.trouble(); trouble && trouble->code != Errc::connection_closed) {
    throw std::runtime_error(trouble->message);
  }
  // Ctrl-C is how following a topic is meant to end.
  const bool had_an_end = options.exits || options.count || options.until;
  return completed || !had_an_end ? kit::kSuccess : kit::kInterrupted;
}

kit::Argument add_time(kit::Command& command, const std::string& names, std::optional<int64_t>& target,
                       const std::string& help) {
  const auto take = [&target](const std::string& text) {
    // The times before 1970 include those that stand for the two ends.
    target = std::max<int64_t>(kit::parse_time(text, kit::now_millis()), 0);
  };
  return command.parsed_option(names, take, help).shown_as("TIME");
}

}  // namespace

void add_consume_commands(kit::Command& root) {
  kit::Command& command =
      root.subcommand("consume", "Print a topic's records; by default those that come from now on");
  auto& options = command.keep<ConsumeOptions>();
  command.option("topic", options.topic, "The topic").required().shown_as("TOPIC");
  kit::add_client_flags(command, options.client);
  const auto group =
      command
          .option("-g,--group", options.group, "Share the topic with this group, and commit what is printed")
          .shown_as("GROUP");
  command.option("-p,--partition", options.partitions, "Only these partitions")
      .shown_as("N,...")
      .excludes(group);
  const auto beginning = command.flag("--from-beginning", options.from_beginning,
                                      "Start at the oldest record; in a group, where it has no commit");
  const auto last =
      add_number(command, "-n,--last", options.last, 0, "Start with the topic's last N records");
  const auto offset = add_number(command, "-o,--offset", options.offset, 0, "Start at this offset");
  const auto since =
      add_time(command, "--since", options.since, "Start at this time, such as 2h or 2026-03-01T12:30");
  last.excludes(group).excludes(beginning);
  offset.excludes(group).excludes(beginning).excludes(last);
  since.excludes(group).excludes(beginning).excludes(last).excludes(offset);
  add_time(command, "--until", options.until, "Stop before this time").excludes(last);
  command.flag("-e,--exit", options.exits, "Stop at the present end; starts at the beginning unless told");
  add_number(command, "-c,--count", options.count, 0, "Stop after N records");
  const auto format =
      command.option("-f,--format", options.format, R"(How to print a record; '%s\n' by default)");
  add_key_type(command, options.key_type, "Print %k as Java's serializer of this type meant it")
      .needs(format);
  command.footer(R"(Format:
  %s value   %k key   %h headers   %t topic   %p partition   %o offset   %S, %K length of the value, the key
  %T time in milliseconds   %d time in ISO 8601   %% a percent sign   \n \r \t \0 \\ \xNN

Examples:
  millrace consume orders --last 10 --exit -f '%d %k %s\n'
  millrace consume orders --since 2h --until 1h --json
  millrace consume orders --exit --json | millrace produce copy --json)");
  command.runs([&options] { return consume(options); });
}

}  // namespace millrace::cli
