#include "cli/migrate.h"

#include <array>
#include <chrono>
#include <cstdio>

#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/progress.h"
#include "cli/kit/stop.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "client/engine.h"
#include "config/alter.h"
#include "config/text.h"
#include "migrate/migration.h"

namespace millrace::cli {
namespace {

using namespace std::chrono_literals;
using kit::counted;
using migrate::Mode;
using migrate::Status;
using Clock = std::chrono::steady_clock;

// Apart from kit::kFailure, so that a script can tell a bad copy from one that could not be checked.
constexpr int kDiffers = 3;
constexpr const char* kTimeout = "default.api.timeout.ms";
constexpr io::Millis kPatient(60'000);
constexpr io::Millis kLongestWait = 24h;
constexpr std::array<std::string_view, 5> kPhases = {"starting", "copying", "waiting", "verifying",
                                                     "opening"};

struct Flags {
  kit::ClientFlags from;
  kit::ClientFlags to;
  kit::Consent consent;
  migrate::Options options;
  std::vector<std::string> configs;
  std::optional<int32_t> replicas;
  bool once = false;
  bool verify = false;
  bool cut_over = false;
  bool source_lost = false;
  bool no_acls = false;
  bool no_verify = false;
  bool json = false;
};

kit::JsonObject as_json(std::string_view event, const Status& status) {
  return {{"event", event},
          {"phase", kPhases.at(static_cast<size_t>(status.phase))},
          {"topics", status.topics},
          {"partitions", status.partitions},
          {"stopped", status.stopped},
          {"behind", kit::or_null(status.behind)},
          {"records", status.records},
          {"bytes", status.bytes},
          {"groups", status.groups},
          {"verified", status.verified},
          {"obstacle", status.obstacle.empty() ? kit::Json() : kit::Json(status.obstacle)}};
}

std::string as_text(const Status& status, int64_t bytes_a_second) {
  using enum Status::Phase;
  const std::string obstacle = status.obstacle.empty() ? "" : "; " + status.obstacle;
  if (status.phase == starting) return "Comparing the clusters";
  if (status.phase == waiting) return "Waiting for the source to be quiet" + obstacle;
  if (status.phase == opening) return "Opening " + counted(status.topics, "topic") + obstacle;
  if (status.phase == verifying)
    return fmt::format("Verified {} of {}", status.verified, counted(status.partitions, "partition"));
  std::string line = counted(status.partitions, "partition") + ": ";
  if (status.behind) line += *status.behind == 0 ? "caught up, " : fmt::format("{} behind, ", *status.behind);
  line += fmt::format("{} copied, {}/s", kit::size_text(status.bytes), kit::size_text(bytes_a_second));
  if (status.stopped > 0) line += fmt::format("; {} stopped", counted(status.stopped, "topic"));
  return line + obstacle;
}

// Hears the loop, and prints on the main thread.
class Printer final : public migrate::Observer {
 public:
  explicit Printer(bool json) : json_(json) {}

  void prints_on(io::Executor& program) { program_ = &program; }

  void note(std::string text) override { tell("note", std::move(text)); }
  void problem(std::string text) override { tell("problem", std::move(text)); }
  void intent(migrate::Intent intent) override {
    program_->post([this, intent = std::move(intent)] { print(intent); });
  }
  void verdict(migrate::Verdict verdict) override {
    program_->post([this, verdict = std::move(verdict)] { print(verdict); });
  }
  void progress(Status status) override {
    program_->post([this, status = std::move(status)] { print(status); });
  }
  bool wants_stop() const override { return kit::stop_requested(); }

  void finish(const migrate::Summary& summary, const migrate::Options& options) const {
    const Status& status = summary.status;
    kit::Progress::clear();
    if (json_) {
      kit::JsonObject done = as_json("done", status);
      done["opened"] = summary.opened;
      done["differing"] = summary.differing;
      done["dry_run"] = options.dry_run;
      return kit::print_json(done);
    }
    if (options.dry_run) {
      intents_.print();
      return kit::say("Nothing was changed.");
    }
    if (options.mode != Mode::verify && options.mode != Mode::source_lost) {
      kit::say(fmt::format("Copied {} ({}) and the positions of {}.", counted(status.records, "record"),
                           kit::size_text(status.bytes), counted(status.groups, "group")));
    }
    if (summary.differing > 0) {
      kit::say(fmt::format("{} of {} differ{}.{}", summary.differing, counted(status.verified, "partition"),
                           summary.differing == 1 ? "s" : "",
                           options.mode == Mode::cut_over ? " Nothing was opened." : ""));
    } else if (status.verified > 0) {
      const std::string rest =
          beyond_ == 0 ? "" : fmt::format(" Not compared yet: {}.", counted(beyond_, "offset"));
      kit::say(fmt::format("Verified {} in {}.{}", counted(compared_, "record"),
                           counted(status.verified, "partition"), rest));
    }
    if (summary.opened > 0) {
      kit::say(fmt::format("{} open to writers.", counted(summary.opened, "topic is", "topics are")));
    } else if (summary.differing == 0 &&
               (options.mode == Mode::cut_over || options.mode == Mode::source_lost)) {
      kit::say("The topics were open already.");
    }
  }

 private:
  void tell(std::string_view event, std::string text) {
    program_->post([this, event, text = std::move(text)] {
      if (json_) return emit({{"event", event}, {"text", text}});
      event == "note" ? kit::note("Note: " + text) : kit::complain(text);
    });
  }

  static void emit(const kit::JsonObject& event) {
    kit::print_json(event);
    std::fflush(stdout);
  }

  void print(const migrate::Intent& intent) {
    intents_.add({intent.topic, std::to_string(intent.partitions), std::string(intent.action),
                  std::to_string(intent.behind)});
    if (!json_) return;
    emit({{"event", "plan"},
          {"topic", intent.topic},
          {"partitions", intent.partitions},
          {"action", intent.action},
          {"behind", intent.behind}});
  }

  void print(const migrate::Verdict& verdict) {
    compared_ += verdict.records;
    beyond_ += verdict.beyond;
    const bool differs = !verdict.difference.empty();
    if (!json_) {
      if (differs)
        kit::complain(fmt::format("{}: {}", client::subject(verdict.partition), verdict.difference));
      return;
    }
    emit({{"event", "verdict"},
          {"topic", verdict.partition.topic},
          {"partition", verdict.partition.partition},
          {"from", verdict.from},
          {"to", verdict.to},
          {"beyond", verdict.beyond},
          {"records", verdict.records},
          {"checksum", differs ? kit::Json() : kit::Json(fmt::format("{:08x}", verdict.checksum))},
          {"difference", differs ? kit::Json(verdict.difference) : kit::Json()}});
  }

  // A terminal's line is drawn over. Elsewhere a line is added now and then, if something has changed.
  void print(const Status& status) {
    const Clock::time_point now = Clock::now();
    if (now - sampled_at_ >= 1s) {
      const std::chrono::duration<double> span = now - std::exchange(sampled_at_, now);
      const int64_t bytes = status.bytes - std::exchange(sampled_bytes_, status.bytes);
      bytes_a_second_ = static_cast<int64_t>(static_cast<double>(bytes) / span.count());
    }
    if (!json_ && io::is_terminal(stderr)) return line_.show(as_text(status, bytes_a_second_));
    if (status == shown_ || (status.phase == shown_.phase && now - shown_at_ < (json_ ? 1s : 10s))) return;
    shown_ = status;
    shown_at_ = now;
    json_ ? emit(as_json("progress", status)) : kit::note(as_text(status, bytes_a_second_));
  }

  const bool json_;
  io::Executor* program_ = nullptr;
  kit::Progress line_;
  kit::Table intents_{{"TOPIC", "PARTITIONS", "ACTION", "OFFSETS TO COPY"}};
  int64_t compared_ = 0;
  int64_t beyond_ = 0;
  Status shown_;
  Clock::time_point shown_at_;
  Clock::time_point sampled_at_ = Clock::now();
  int64_t sampled_bytes_ = 0;
  int64_t bytes_a_second_ = 0;
};

client::ClientSettings settings_of(const kit::ClientFlags& flags, std::string_view side) {
  for (const std::string& text : flags.overrides) kit::split_setting(fmt::format("--{}-setting", side), text);
  auto settings = client::ClientSettings::parse(
      flags.settings({{kTimeout, std::to_string(kPatient.count())}, {"client.id", "millrace-migrate"}}));
  if (!settings) throw std::runtime_error(fmt::format("--{}: {}", side, settings.error().what()));
  return std::move(*settings);
}

migrate::Options options_of(const Flags& flags) {
  migrate::Options options = flags.options;
  if (flags.once) options.mode = Mode::once;
  if (flags.verify) options.mode = Mode::verify;
  if (flags.cut_over) options.mode = Mode::cut_over;
  if (flags.source_lost) options.mode = Mode::source_lost;
  options.dry_run = flags.consent.dry_run && !flags.verify;
  options.copies_acls = !flags.no_acls;
  options.verifies = !flags.no_verify;
  if (!flags.from.brokers && !flags.source_lost) throw kit::UsageError("--from is required");
  if (flags.replicas) {
    if (*flags.replicas < 1 || *flags.replicas > INT16_MAX)
      throw kit::UsageError(fmt::format("--replicas: it must be from 1 to {}", INT16_MAX));
    options.replicas = static_cast<int16_t>(*flags.replicas);
  }
  for (const auto* patterns : {&options.topics, &options.excluded}) {
    for (const std::string& pattern : *patterns) {
      if (const auto fault = migrate::pattern_fault(pattern))
        throw kit::UsageError(
            fmt::format("{} is not a regular expression: {}", config::in_quotes(pattern), *fault));
    }
  }
  for (const std::string& text : flags.configs) {
    const auto [name, value] = kit::split_setting("--config", text);
    options.configs[name] = kit::plain_value(name, value);
  }
  if (const auto valid = config::validate_topic_settings(options.configs); !valid)
    throw kit::UsageError("--config: " + valid.error().message);
  return options;
}

int run_migration(const Flags& flags) {
  migrate::Options options = options_of(flags);
  const client::ClientSettings source = settings_of(flags.from, "from");
  const client::ClientSettings target = settings_of(flags.to, "to");
  for (const client::ClientSettings* settings : {&source, &target}) {
    if (settings->millis(kTimeout) != kPatient) options.first_contact = settings->millis(kTimeout);
  }
  if (flags.cut_over) flags.consent.given("Stop copying for good, and open the target's topics to writers?");
  if (flags.source_lost)
    flags.consent.given(
        "Give up what was not copied, abort open transactions, and open the copy to writers?");
  // Following has no other end. Whatever else is interrupted can be run again.
  if (options.mode == Mode::follow && !options.dry_run) kit::catch_stop_signals();

  Printer printer(flags.json);
  client::Engine<client::Cluster, Blocking> engine(target, {}, /*creates_topics=*/false);
  const auto summary = engine.run<migrate::Summary>([&](client::Cluster& cluster, io::Executor& program) {
    printer.prints_on(program);
    return migrate::run(source, cluster, options, printer);
  });
  printer.finish(summary, options);
  if (summary.differing > 0) return kDiffers;
  if (summary.status.stopped == 0) return kit::kSuccess;
  kit::complain(counted(summary.status.stopped, "topic") + " cannot be copied");
  return flags.verify ? kDiffers : kit::kFailure;
}

kit::Argument add_side(kit::Command& command, const std::string& name, const std::string& cluster,
                       kit::ClientFlags& flags) {
  const kit::Argument brokers =
      command.option(name, flags.brokers, "Brokers of the " + cluster).shown_as("HOST:PORT,...");
  command.option(name + "-config", flags.file, "A Kafka client properties file for the " + cluster)
      .shown_as("FILE");
  command.option(name + "-setting", flags.overrides, "A client setting for the " + cluster)
      .shown_as("KEY=VALUE");
  return brokers;
}

kit::Argument add_duration(kit::Command& command, const std::string& name, io::Millis& target,
                           const std::string& help) {
  const auto take = [&target](const std::string& text) {
    target = io::Millis(kit::parse_duration(text));
    if (target < 1ms || target > kLongestWait) throw kit::UsageError("it must be from 1ms to 24h");
  };
  const std::string usual = kit::duration_text(target.count());
  return command.parsed_option(name, take, fmt::format("{} ({})", help, usual)).shown_as("DURATION");
}

}  // namespace

void add_migrate_commands(kit::Command& root) {
  kit::Command& command =
      root.subcommand("migrate", "Copy topics and groups from another cluster, at their original offsets");
  command.footer(
      "Without --once, --verify, --cut-over or --source-lost it follows the source until the topics are\n"
      "opened. It may be stopped at any moment, and goes on from where the target stands.\n"
      "The exit status is 3 if a copy differs from its source.");
  auto& flags = command.keep<Flags>();
  migrate::Options& options = flags.options;
  const kit::Argument from = add_side(command, "--from", "source", flags.from);
  add_side(command, "--to", "target", flags.to).required();
  command.option("-t,--topic", options.topics, "Only topics whose whole name matches").shown_as("REGEX");
  command.option("--exclude", options.excluded, "Not these topics").shown_as("REGEX");
  command.option("-r,--replicas", flags.replicas, "For new copies; else as on the source");
  command.option("-c,--config", flags.configs, "For every copy, over the source's").shown_as("KEY=VALUE");
  command.flag("--no-acls", flags.no_acls, "Leave ACLs out");
  command.flag("--standby", options.standby, "Compact the copy, since it is to stay closed for long");
  const kit::Argument once = command.flag("--once", flags.once, "Copy what is there now, and end");
  const kit::Argument verify =
      command.flag("--verify", flags.verify, "Only compare the copy with the source").excludes(once);
  const kit::Argument cut_over =
      command.flag("--cut-over", flags.cut_over, "Copy the rest, verify, and open the topics to writers")
          .excludes(once)
          .excludes(verify);
  command.flag("--source-lost", flags.source_lost, "Open the copy as it is, without the source")
      .excludes(from)
      .excludes(once)
      .excludes(verify)
      .excludes(cut_over);
  command.flag("--no-verify", flags.no_verify, "Cut over after comparing only the ends").needs(cut_over);
  add_duration(command, "--quiet-for", options.quiet, "The time without a write before a cut-over")
      .needs(cut_over);
  add_duration(command, "--timeout", options.timeout,
               "How long a cut-over waits for writers and transactions")
      .needs(cut_over);
  add_duration(command, "--refresh", options.refresh,
               "How often to copy topics, configs, ACLs and positions");
  kit::add_consent_flags(command, flags.consent);
  command.flag("--json", flags.json, "Use JSON, an object on each line");
  command.runs([&flags] { return run_migration(flags); });
}

}  // namespace millrace::cli
