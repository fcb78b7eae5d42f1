#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>

#include "cli/log_findings.h"
#include "cli/log_tool.h"
#include "cli/stopped_broker.h"
#include "io/files.h"
#include "storage/offline/repair.h"

namespace millrace::cli {
namespace {

using storage::offline::RepairPlan;
using storage::offline::Replicas;

bool loses_offsets(const RepairPlan& plan) {
  return std::ranges::any_of(plan.found().segments, [](const storage::offline::SegmentFindings& segment) {
    return std::ranges::any_of(segment.flaws, [](const auto& flaw) { return flaw.from < flaw.to; });
  });
}

bool stays_damaged(const RepairPlan& plan) {
  return plan.replicas() == Replicas::several && loses_offsets(plan);
}

void print_plan(const RepairPlan& plan) {
  const auto say = [&](std::string_view text) {
    print_line(fmt::format("{}: {}", plan.found().folder, text));
  };
  if (plan.found().checkpoint_problem) say("the checkpoint will be rebuilt from the segments");
  if (plan.cut_at().valid()) {
    const char* why = plan.found().saved ? "as the broker would cut it, for a tear past the last checkpoint"
                                         : "since leader epochs or transactions cannot be told past it";
    say(fmt::format("the log will be cut at offset {}, {}", plan.cut_at(), why));
  }
  if (stays_damaged(plan)) {
    say("another replica may have the damaged offsets, so they count as lost until the broker has fetched "
        "them");
  } else if (loses_offsets(plan)) {
    say("this is the only replica, so consumers will skip the damaged offsets for good");
    if (!plan.found().saved && plan.found().has_unsaved_transactions) {
      say("a transaction whose marker was among them will end as its producer's next one does, so aborted "
          "records may count as committed");
    }
  }
}

bool operator_agrees() {
  std::fputs("Repair? Whatever is taken out is kept in set-aside/. [yes/no] ", stdout);
  std::fflush(stdout);
  std::string answer;
  std::cin >> answer;
  std::ranges::transform(answer, answer.begin(), [](unsigned char c) { return std::tolower(c); });
  print_line("");
  return answer == "yes" || answer == "y";
}

Result<> carry_out(io::Disk& disk, const StoppedBroker& broker, const RepairPlan& plan) {
  if (plan.replicas() == Replicas::several && plan.may_shorten()) MILLRACE_TRY(broker.forget_clean_stop());
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  MILLRACE_TRY_VALUE(set_aside, storage::offline::repair(disk, plan, now / std::chrono::milliseconds(1)));
  for (const std::string& path : set_aside) print_line(fmt::format("Set aside: {}", path));
  print_line(fmt::format("Repaired {}", plan.found().folder));
  return {};
}

}  // namespace

Result<Verdict> repair_logs(io::Disk& disk, const LogToolOptions& options) {
  MILLRACE_TRY_VALUE(folders, find_partitions(disk, options.path));
  MILLRACE_TRY_VALUE(broker, StoppedBroker::hold(disk, io::parent_of(folders.front()), options.metadata));
  Findings findings = inspect_and_print(disk, folders);
  Verdict verdict = findings.unreadable > 0 ? Verdict::failed : Verdict::sound;

  std::vector<RepairPlan> plans;
  for (storage::offline::Inspection& found : findings.damaged) {
    const Replicas replicas = broker.replicas_of(found.folder);
    RepairPlan plan(std::move(found), replicas);
    print_plan(plan);
    if (stays_damaged(plan)) verdict = std::max(verdict, Verdict::damaged);
    if (plan.changes_anything()) plans.push_back(std::move(plan));
  }
  if (!findings.damaged.empty() && !broker.has_metadata())
    print_line("No metadata says how many replicas there are: name the first of log.dirs with --metadata.");
  if (plans.empty()) {
    print_line(verdict == Verdict::sound ? "Nothing to repair." : "Nothing was changed.");
    return verdict;
  }

  print_line("Where another replica has a good copy, a damaged batch heals by itself once the broker runs.");
  if (options.dry_run || !(options.yes || operator_agrees())) {
    print_line("Nothing was changed.");
    return std::max(verdict, Verdict::damaged);
  }
  for (const RepairPlan& plan : plans) {
    if (const Result<> done = carry_out(disk, broker, plan); !done) {
      print_error(done.error());
      verdict = Verdict::failed;
    }
  }
  return verdict;
}

}  // namespace millrace::cli
