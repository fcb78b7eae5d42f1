#include "cli/produce.h"

#include <atomic>
#include <mutex>

#include "cli/kit/json.h"
#include "cli/kit/progress.h"
#include "cli/kit/stop.h"
#include "cli/kit/text.h"
#include "cli/pipes/arguments.h"
#include "cli/pipes/line_parser.h"
#include "cli/pipes/line_splitter.h"
#include "cli/pipes/spelling.h"
#include "client/caller.h"
#include "client/settings.h"
#include "config/text.h"
#include "io/real/standard_streams.h"

namespace millrace::cli {
namespace {

constexpr size_t kPieceBytes = 64 * 1024;
// How soon a failed record ends a command whose input is silent.
constexpr io::Millis kPatience(100);
// JSON spells a control character in six bytes.
constexpr size_t kJsonGrowth = 6;
constexpr size_t kJsonFieldBytes = 1024;

struct ProduceOptions {
  kit::ClientFlags client;
  LineParser::Rules records;
  LineSplitter::Rules lines;
  std::optional<std::string> input;
  std::vector<std::string> headers;
  std::optional<int64_t> partition;
  bool quiet = false;
};

// What has become of the input. Any thread.
class Ledger {
 public:
  void acknowledge() { acknowledged_.fetch_add(1, std::memory_order_relaxed); }

  // Keeps the cause that belongs to the earliest line. One without a line comes after all.
  void blame(std::string_view cause, std::optional<int64_t> line = std::nullopt) {
    const std::lock_guard lock(mutex_);
    if (troubled_ && line.value_or(INT64_MAX) >= line_.value_or(INT64_MAX)) return;
    cause_ = line ? fmt::format("line {}: {}", *line, cause) : std::string(cause);
    line_ = line;
    troubled_ = true;
  }

  int64_t acknowledged() const { return acknowledged_; }
  bool troubled() const { return troubled_; }
  // These two are for when the producer has gone.
  const std::string& cause() const { return cause_; }
  std::optional<int64_t> line() const { return line_; }

 private:
  std::atomic<int64_t> acknowledged_ = 0;
  std::atomic<bool> troubled_ = false;
  std::mutex mutex_;
  std::string cause_;
  std::optional<int64_t> line_;
};

LineSplitter::Rules line_rules(const ProduceOptions& options, const client::ClientSettings& settings) {
  LineSplitter::Rules rules = options.lines;
  rules.longest = static_cast<size_t>(settings.number("max.request.size"));
  if (options.records.json) rules.longest = kJsonGrowth * rules.longest + kJsonFieldBytes;
  return rules;
}

// One run of the command: standard input to the topic.
class Upload {
 public:
  Upload(const ProduceOptions& options, Settings settings)
      : options_(options),
        settings_(std::move(settings)),
        effective_(client::or_throw(client::ClientSettings::parse(settings_))),
        transactional_(!effective_.text("transactional.id").empty()),
        lines_(line_rules(options, effective_)),
        parser_(options.records) {}

  int run() {
    try {
      look_up_topic();
      kit::catch_stop_signals();
      produce();
    } catch (const std::runtime_error& error) {
      ledger_.blame(error.what());
    }
    report();
    return interrupted_ ? kit::kInterrupted : ledger_.troubled() ? kit::kFailure : kit::kSuccess;
  }

 private:
  const std::string& topic() const { return options_.records.topic; }

  // Before any input is taken, so that a wrong name or address costs none and is known at once.
  void look_up_topic() {
    Admin admin(settings_);
    if (effective_.flag("allow.auto.create.topics")) {
      admin.describe_cluster();
      return;
    }
    partitions_ = count_partitions(admin, topic());
    const Result<> fits = check_partition(topic(), options_.records.partition.value_or(0), partitions_);
    if (!fits) throw std::runtime_error(fits.error().message);
  }

  void produce() {
    Producer producer(settings_);
    if (transactional_) producer.begin_transaction();
    send_input(producer);
    producer.flush();
    if (transactional_ && !ledger_.troubled()) {
      commit_asked_ = true;
      producer.commit_transaction();
      committed_ = true;
    }
    producer.close();
  }

  void send_input(Producer& producer) {
    kit::Progress progress;
    const bool typed = kit::input_is_terminal();
    if (typed && !options_.quiet) kit::note("Type a record on each line, and Ctrl-D to end.");
    std::vector<char> piece(kPieceBytes);
    for (bool ended = false; !ended && !ledger_.troubled();) {
      const auto size = io::read_input(piece, kPatience);
      if (!size) return ledger_.blame(size.error().message);
      if (*size) lines_.feed({piece.data(), **size});
      // Ctrl-C also ends the writer, perhaps within a line.
      const bool stopped = kit::stop_requested();
      ended = *size == 0;
      if (ended && !stopped) lines_.end();
      if (const Result<> sent = send_lines(producer); !sent)
        ledger_.blame(sent.error().message, lines_.number());
      if (stopped && !ledger_.troubled()) {
        interrupted_ = true;
        ledger_.blame("interrupted");
      }
      if (!typed && !options_.quiet && progress.due()) progress.show(outcome_text());
    }
  }

  Result<> send_lines(Producer& producer) {
    while (!ledger_.troubled()) {
      const auto line = lines_.next();
      if (!line && line.error().code == Errc::batch_too_large) {
        return fail(Errc::batch_too_large, "{}, which max.request.size does not allow", line.error().message);
      }
      MILLRACE_TRY(line);
      if (!*line) break;
      if (parser_.is_blank(**line)) {
        ++blank_lines_;
        continue;
      }
      MILLRACE_TRY_VALUE(record, parser_.parse(**line));
      MILLRACE_TRY(send(producer, *record));
    }
    return {};
  }

  Result<> send(Producer& producer, const Record& record) {
    try {
      producer.send(record, [&ledger = ledger_, line = lines_.number()](const Delivery& delivery) {
        if (delivery.error) return ledger.blame(delivery.error->what(), line);
        ledger.acknowledge();
      });
    } catch (const ClientError& error) {
      const bool misplaced = partitions_ > 0 && record.partition >= partitions_;
      return fail(Errc::invalid_record, "{}{}", error.what(),
                  misplaced ? "; --repartition ignores the partitions in the input" : "");
    }
    ++sent_;
    return {};
  }

  // Without acknowledgements, or an answer to a commit, nothing is known to be stored.
  int64_t stored() const {
    const bool known = effective_.text("acks") != "0" && (!transactional_ || committed_);
    return known ? ledger_.acknowledged() : 0;
  }

  std::string outcome_text() const {
    const std::string name = config::in_quotes(topic());
    if (effective_.text("acks") == "0") {
      return fmt::format("{} sent to {}, unconfirmed at acks=0",
                         kit::counted(ledger_.acknowledged(), "record"), name);
    }
    return fmt::format("{} stored in {}", kit::counted(stored(), "record"), name);
  }

  void report() const {
    const bool aborted = transactional_ && !commit_asked_;
    const int64_t unconfirmed = aborted ? 0 : sent_ - stored();
    const int64_t empty_lines = lines_.empty_lines() + blank_lines_;
    std::string text = outcome_text();
    if (aborted && sent_ > 0) text += ", as the transaction was aborted";
    if (unconfirmed > 0 && ledger_.troubled()) text += fmt::format(", {} not confirmed", unconfirmed);
    if (empty_lines > 0) text += fmt::format(", {} skipped", kit::counted(empty_lines, "empty line"));
    if (options_.client.json) {
      kit::print_json(
          kit::JsonObject{{"topic", topic()},
                          {"stored", stored()},
                          {"unconfirmed", unconfirmed},
                          {"empty_lines", empty_lines},
                          {"error", ledger_.troubled() ? kit::Json(ledger_.cause()) : kit::Json()},
                          {"line", kit::or_null(ledger_.line())}});
    }
    if (ledger_.troubled()) {
      kit::complain(fmt::format("{} ({})", ledger_.cause(), text));
    } else if (!options_.quiet && !options_.client.json) {
      kit::note(text);
    }
  }

  const ProduceOptions& options_;
  const Settings settings_;
  const client::ClientSettings effective_;
  const bool transactional_;
  LineSplitter lines_;
  LineParser parser_;
  Ledger ledger_;
  int32_t partitions_ = 0;  // 0 if the topic is left to be created.
  int64_t sent_ = 0;
  int64_t blank_lines_ = 0;
  bool interrupted_ = false;
  bool commit_asked_ = false;
  bool committed_ = false;
};

void complete(ProduceOptions& options) {
  LineParser::Rules& rules = options.records;
  rules.json = options.input ? *options.input == "json" : options.client.json;
  if (rules.json && rules.key_separator) {
    throw kit::UsageError("--key-separator is for plain lines; add --input lines if they are");
  }
  if (!rules.json && rules.repartition) throw kit::UsageError("--repartition is for JSON input");
  if (!rules.json && rules.key_type != nullptr && !rules.key && !rules.key_separator) {
    throw kit::UsageError("--key-type needs keys, from --key, --key-separator or --json");
  }
  if (rules.key_type != nullptr && rules.key) {
    const auto encoded = rules.key_type->encode(*rules.key);
    if (!encoded) throw kit::UsageError("--key: " + encoded.error().message);
  }
  if (options.partition)
    rules.partition = static_cast<int32_t>(std::min<int64_t>(*options.partition, INT32_MAX));
  for (const std::string& header : options.headers) {
    const size_t equals = header.find('=');
    if (equals == std::string::npos) {
      throw kit::UsageError(fmt::format("--header: {} is not KEY=VALUE", config::in_quotes(header)));
    }
    rules.headers.push_back({header.substr(0, equals), header.substr(equals + 1)});
  }
}

std::string separator_from(const std::string& text) {
  if (text.empty()) throw kit::UsageError("it is empty");
  return or_usage_error(unescaped(text));
}

}  // namespace

void add_produce_commands(kit::Command& root) {
  kit::Command& command =
      root.subcommand("produce", "Write standard input to a topic, a record for each line");
  auto& options = command.keep<ProduceOptions>();
  LineParser::Rules& rules = options.records;
  command.option("topic", rules.topic, "The topic").required().shown_as("TOPIC");
  kit::add_client_flags(command, options.client);
  command.option("--input", options.input, "What a line is; json by default with --json")
      .one_of({"lines", "json"});
  const auto key = command.option("-k,--key", rules.key, "The key of every record that has none");
  command
      .parsed_option(
          "-K,--key-separator",
          [&rules](const std::string& text) { rules.key_separator = separator_from(text); },
          R"(A line is a key, this text, and a value; such as : or '\t')")
      .excludes(key);
  add_key_type(command, rules.key_type, "Write keys as Java's serializer of this type does");
  command.option("-H,--header", options.headers, "A header for every record").shown_as("KEY=VALUE");
  const auto partition =
      add_number(command, "-p,--partition", options.partition, 0, "Send every record here");
  command.flag("--repartition", rules.repartition, "Ignore the partitions that JSON input names")
      .excludes(partition);
  command.flag("-Z,--null", rules.empty_is_null, "Send an empty key or value as null");
  command.parsed_option(
      "-D,--delimiter",
      [&options](const std::string& text) { options.lines.delimiter = separator_from(text); },
      R"(What ends a record, in place of a newline; such as '\0')");
  command.flag("--exact", options.lines.exact, "Keep empty lines, carriage returns and a byte order mark");
  command.flag("-q,--quiet", options.quiet, "Print only errors");
  command.footer(R"(Examples:
  echo hello | millrace produce greetings
  millrace produce orders -K : --key-type long < orders.txt
  echo '{"key": "a", "value": {"n": 1}, "headers": {"by": "me"}}' | millrace produce orders --json)");
  command.runs([&options] {
    complete(options);
    or_usage_error(io::require_open(stdin, "standard input"));
    // The topic is known to be there, so a send waits only for room, which a failover can hold up.
    // A silent leader must be given up on while there is time to try the next.
    const Settings defaults{
        {"allow.auto.create.topics", "false"}, {"max.block.ms", "30000"}, {"request.timeout.ms", "10s"}};
    return Upload(options, options.client.settings(defaults)).run();
  });
}

}  // namespace millrace::cli
