#include "cli/explain.h"

#include "cli/kit/json.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "client/engine.h"
#include "explain/findings.h"
#include "explain/gather.h"

namespace millrace::cli {
namespace {

using client::Cluster;
using client::Outcome;
using explain::Finding;
using explain::Report;
using explain::Severity;

// Apart from kit::kFailure, so that a script can tell a sick subject from a question that could not be put.
constexpr int kFoundProblems = 3;
// A little longer than auto.commit.interval.ms is by default.
constexpr io::Millis kDefaultWatch(6000);
constexpr io::Millis kLongestWatch = std::chrono::hours(1);

struct Options {
  kit::ClientFlags client;
  std::string group;
  io::Millis watch = kDefaultWatch;
  explain::TopicQuestion question;
};

kit::Json as_json(const Finding& finding) {
  kit::JsonArray partitions;
  for (const auto& [topic, index] : finding.partitions)
    partitions.push_back(kit::JsonObject{{"topic", topic}, {"partition", index}});
  return kit::JsonObject{{"severity", finding.severity == Severity::problem ? "problem" : "note"},
                         {"code", finding.code},
                         {"text", finding.text},
                         {"fix", finding.fix.empty() ? kit::Json() : kit::Json(finding.fix)},
                         {"partitions", std::move(partitions)}};
}

void print_json(const Report& report) {
  kit::JsonArray findings;
  for (const Finding& finding : report.findings) findings.push_back(as_json(finding));
  kit::print_json(kit::JsonObject{{"healthy", report.problems() == 0},
                                  {"summary", report.summary},
                                  {"findings", std::move(findings)},
                                  {"unseen", kit::JsonArray(report.unseen.begin(), report.unseen.end())}});
}

void print_text(const Report& report) {
  kit::say(report.summary);
  for (const Finding& finding : report.findings) {
    kit::say("");
    kit::say((finding.severity == Severity::problem ? "Problem: " : "") + finding.text);
    if (!finding.fix.empty()) kit::say("  Fix: " + finding.fix);
  }
  if (report.unseen.empty()) return;
  kit::say("");
  kit::say("Not seen:");
  for (const std::string& line : report.unseen) kit::say("  " + line);
}

// `gather(cluster)` gives an io::Task<Outcome<Facts>>.
template <typename Facts, typename Gather>
int answer(const kit::ClientFlags& flags, Gather gather) {
  client::Engine<Cluster, Blocking> engine(client::or_throw(client::ClientSettings::parse(flags.settings())),
                                           {}, false);
  const Report report = explain::explain(
      engine.run<Facts>([gather](Cluster& cluster, io::Executor&) { return gather(cluster); }));
  if (flags.json) {
    print_json(report);
  } else {
    print_text(report);
  }
  return report.problems() > 0 ? kFoundProblems : kit::kSuccess;
}

io::Task<Outcome<explain::ConnectionFacts>> gather_connection(Cluster& cluster) {
  co_return co_await explain::gather_connection(cluster.context());
}

void add_group(kit::Command& command) {
  auto& options = command.keep<Options>();
  command.option("group", options.group, "The group").required().shown_as("GROUP");
  const auto take_watch = [&options](const std::string& text) {
    options.watch = io::Millis(kit::parse_duration(text));
    if (options.watch > kLongestWatch) throw kit::UsageError("it must be 1h or less");
  };
  command.parsed_option("--watch", take_watch, "How long to see whether a lagging group moves (6s)")
      .shown_as("DURATION");
  kit::add_client_flags(command, options.client);
  command.runs([&options] {
    return answer<explain::GroupFacts>(options.client, [&](Cluster& cluster) {
      return explain::gather_group(cluster, options.group, options.watch);
    });
  });
}

void add_topic(kit::Command& command) {
  auto& options = command.keep<Options>();
  command.option("topic", options.question.topic, "The topic").required().shown_as("TOPIC");
  command.option("-p,--partition", options.question.partition, "Only this partition");
  command.option("-o,--offset", options.question.offset, "Why this record is still there, or gone");
  kit::add_client_flags(command, options.client);
  command.runs([&options] {
    if (options.question.offset.value_or(0) < 0) throw kit::UsageError("--offset: it must be 0 or more");
    return answer<explain::TopicFacts>(
        options.client, [&](Cluster& cluster) { return explain::gather_topic(cluster, options.question); });
  });
}

void add_connection(kit::Command& command) {
  auto& flags = command.keep<kit::ClientFlags>();
  kit::add_client_flags(command, flags);
  command.runs([&flags] { return answer<explain::ConnectionFacts>(flags, gather_connection); });
}

}  // namespace

void add_explain_commands(kit::Command& root) {
  kit::Command& family = root.subcommand("explain", "Say what is wrong, and how to fix it");
  family.footer("The exit status is 3 if a problem was found.");
  add_group(family.subcommand("group", "Why a group rebalances or lags"));
  add_topic(family.subcommand("topic", "Why records are kept, gone or unreadable, or replicas out of sync"));
  add_connection(family.subcommand("connection", "Which address of a broker cannot be used from here"));
}

}  // namespace millrace::cli
