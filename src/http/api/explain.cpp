// The calls that diagnose. Each has a Cluster of its own, since gathering leaves topics tracked in it.
#include "explain/findings.h"
#include "explain/gather.h"
#include "http/api/look.h"

namespace millrace::http::api {
namespace {

constexpr io::Millis kWatch(2000);

template <typename Facts>
Expected<Json> report_on(const Outcome<Facts>& facts) {
  if (!facts) return pass_on(facts.error());
  const explain::Report report = explain::explain(*facts);
  JsonArray findings;
  for (const explain::Finding& finding : report.findings) {
    findings.push_back(
        JsonObject{{"severity", finding.severity == explain::Severity::problem ? "problem" : "note"},
                   {"code", finding.code},
                   {"text", finding.text},
                   {"fix", finding.fix}});
  }
  return JsonObject{{"summary", report.summary},
                    {"findings", std::move(findings)},
                    {"unseen", JsonArray(report.unseen.begin(), report.unseen.end())}};
}

}  // namespace

Answer explain_topic(Session& session, const Arguments& arguments) {
  explain::TopicQuestion question{arguments["name"].name()};
  if (!arguments["partition"].is_null()) question.partition = arguments["partition"].partition();
  if (!arguments["offset"].is_null()) question.offset = arguments["offset"].offset();
  if (arguments.fault()) co_return refuse(*arguments.fault());
  client::Cluster cluster(session.context(), /*creates_topics=*/false);
  co_return report_on(co_await explain::gather_topic(cluster, std::move(question)));
}

Answer explain_group(Session& session, const Arguments& arguments) {
  const std::string name = arguments["name"].text();
  if (arguments.fault()) co_return refuse(*arguments.fault());
  client::Cluster cluster(session.context(), /*creates_topics=*/false);
  co_return report_on(co_await explain::gather_group(cluster, name, kWatch));
}

}  // namespace millrace::http::api
