#include "explain/findings/parts.h"

namespace millrace::explain {

Report conclude(const std::string& subject, const std::string& health, const Findings& findings,
                std::vector<std::string> unseen) {
  Report report{.unseen = std::move(unseen)};
  for (const Severity severity : {Severity::problem, Severity::note}) {
    for (const Finding& finding : findings) {
      if (finding.severity == severity) report.findings.push_back(finding);
    }
  }
  if (report.problems() > 0) {
    report.summary = fmt::format("{} has {}.", subject, amount(report.problems(), "problem"));
  } else {
    report.summary = fmt::format("{} is healthy{}: {}.", subject,
                                 report.unseen.empty() ? "" : ", as far as can be seen", health);
  }
  return report;
}

std::string member_called(const GroupInfo& group, const std::string& id) {
  const auto member = std::ranges::find(group.members, id, &GroupInfo::Member::id);
  if (member == group.members.end()) return "member " + in_quotes(id);
  std::string_view host = member->host;
  if (host.starts_with('/')) host.remove_prefix(1);
  return fmt::format("member {} (client {} on {})", in_quotes(id), in_quotes(member->client_id), host);
}

}  // namespace millrace::explain
