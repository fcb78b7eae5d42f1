// Which address a client cannot use, and the setting behind it.
#include "explain/findings.h"
#include "explain/findings/parts.h"

namespace millrace::explain {
namespace {

using Result = Probe::Result;

bool answered(const Probe& probe) { return probe.result == Result::answered; }

// Whether it means another machine on each machine.
bool is_local(const io::Address& address) {
  const std::string host = config::lowercase(address.host);
  const bool is_numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host == "::1" || host == "::" || host == "0.0.0.0" ||
         (is_numeric && host.starts_with("127."));
}

// Follows the address in a sentence.
std::string failure_of(const Probe& probe) {
  switch (probe.result) {
    case Result::unresolved:
      return "has a name that does not resolve here";
    case Result::refused:
      return "refuses connections: nothing listens on that port";
    case Result::silent:
      return "does not answer: its host is down, or a firewall drops the packets";
    case Result::no_route:
      return fmt::format("cannot be reached ({})", probe.detail);
    case Result::not_a_broker:
      return fmt::format("accepts connections, but does not answer as a broker ({})", probe.detail);
    case Result::mismatched:
      return fmt::format("has another security protocol than this client ({})", probe.detail);
    case Result::distrusted:
      return fmt::format("fails the TLS handshake with this client ({})", probe.detail);
    case Result::denied:
      return fmt::format("does not accept this client's login ({})", probe.detail);
    case Result::answered:
      break;
  }
  std::unreachable();
}

// The code of a finding about TLS or a login, or else empty.
std::string security_code(const Probe& probe) {
  if (probe.result == Result::mismatched) return "security_mismatch";
  if (probe.result == Result::distrusted) return "tls_failed";
  return probe.result == Result::denied ? "login_failed" : "";
}

Finding bad_bootstrap(const Probe& probe) {
  const std::string text =
      fmt::format("The bootstrap address {} {}.", probe.address.to_string(), failure_of(probe));
  if (const std::string code = security_code(probe); !code.empty())
    return {Severity::problem, code, text, ended(capitalised(probe.remedy))};
  std::string_view fix =
      "Check the host in -b or bootstrap.servers, and open the port in any firewall on the way.";
  if (probe.result == Result::unresolved) {
    fix = "Correct the name in -b or bootstrap.servers, or add it to DNS or /etc/hosts.";
  } else if (probe.result == Result::refused) {
    fix =
        is_local(probe.address)
            ? "Start the broker, or correct the port in -b or bootstrap.servers. If it runs in a container, "
              "publish the port."
            : "Start the broker, or correct the port in -b or bootstrap.servers. A broker whose `listeners` "
              "has 127.0.0.1 accepts only its own machine: leave the host empty, as in PLAINTEXT://:9092.";
  } else if (probe.result == Result::not_a_broker) {
    fix =
        "Give the port of an entry of the broker's `listeners`. If the port is right, the broker is "
        "starting, "
        "frozen, or at its limit of connections.";
  }
  return {Severity::problem,
          probe.result == Result::unresolved ? "bootstrap_unresolved" : "bootstrap_unreachable", text,
          std::string(fix)};
}

// The name of the entry of `listeners` that has the probe's port, or else of the first.
std::string listener_name(const Probe& probe) {
  const std::vector<std::string_view> entries = config::split_list(probe.listeners);
  if (entries.empty()) return "PLAINTEXT";
  const std::string port = fmt::format(":{}", probe.address.port);
  const auto found =
      std::ranges::find_if(entries, [&](std::string_view entry) { return entry.ends_with(port); });
  const std::string_view entry = found != entries.end() ? *found : entries.front();
  return std::string(entry.substr(0, entry.find(':')));
}

std::string advertise_fix(const ConnectionFacts& facts, const Probe& guide, int32_t id) {
  for (const Probe& probe : facts.bootstrap) {
    if (probe.broker != id || probe.cluster_id != guide.cluster_id ||
        probe.address == guide.advertised.at(id))
      continue;
    return fmt::format(
        "Broker {} does answer at {}. Put {}://{} in its advertised.listeners, in place of that listener's "
        "entry, and restart it. If other clients need the present address, add a listener instead.",
        id, probe.address.to_string(), listener_name(probe), probe.address.to_string());
  }
  return fmt::format(
      "If broker {} is running and not frozen, set its advertised.listeners to a host and port at which this "
      "machine reaches it, and restart it; or make that address work from here.",
      id);
}

std::optional<Finding> bad_advertisement(const ConnectionFacts& facts, const Probe& guide, int32_t id,
                                         const Probe& probe) {
  const auto finding = [&](std::string code, std::string_view fault) {
    std::string text = fmt::format(
        "Broker {} tells clients to use {}, which {}. Clients get past the bootstrap address, and then fail "
        "on what that broker leads.",
        id, probe.address.to_string(), fault);
    if (is_local(probe.address) && !is_local(guide.address))
      text += " That address means the client's own machine.";
    return Finding{Severity::problem, std::move(code), std::move(text), advertise_fix(facts, guide, id)};
  };
  if (const std::string code = security_code(probe); !code.empty()) {
    Finding secured = finding(code, failure_of(probe));
    secured.fix = fmt::format(
        "The same settings work at {}, so look at broker {}: its advertised.listeners must give the port of "
        "the "
        "same listener, and a host that its certificate names, and that listener's ssl.* and sasl.* settings "
        "must match the other brokers'.",
        guide.address.to_string(), id);
    return secured;
  }
  if (!answered(probe))
    return finding(probe.result == Result::unresolved ? "advertised_unresolved" : "advertised_unreachable",
                   failure_of(probe));
  if (probe.cluster_id != guide.cluster_id)
    return finding(
        "advertised_wrong_cluster",
        fmt::format("reaches cluster {}, not {}", in_quotes(probe.cluster_id), in_quotes(guide.cluster_id)));
  if (probe.broker && probe.broker != id)
    return finding("advertised_wrong_broker", fmt::format("reaches broker {}", *probe.broker));
  if (!is_local(probe.address) || is_local(guide.address)) return std::nullopt;
  return Finding{Severity::note, "advertised_local",
                 fmt::format("Broker {} tells clients to use {}, which works only on its own machine.", id,
                             probe.address.to_string()),
                 advertise_fix(facts, guide, id)};
}

}  // namespace

Report explain(const ConnectionFacts& facts) {
  Findings findings;
  std::vector<std::string> unseen;
  const auto guide = std::ranges::find_if(facts.bootstrap, answered);
  for (const Probe& probe : facts.bootstrap) {
    if (!answered(probe)) {
      findings.push_back(bad_bootstrap(probe));
    } else if (probe.cluster_id != guide->cluster_id) {
      findings.push_back({Severity::problem, "bootstrap_mixed",
                          fmt::format("The bootstrap address {} is in cluster {}, but {} is in {}. A client "
                                      "uses whichever answers first.",
                                      guide->address.to_string(), in_quotes(guide->cluster_id),
                                      probe.address.to_string(), in_quotes(probe.cluster_id)),
                          "List the brokers of only one cluster in -b or bootstrap.servers."});
    } else if (probe.advertised.empty()) {
      findings.push_back({Severity::problem, "no_brokers",
                          fmt::format("The broker at {} knows of no live brokers on this listener.",
                                      probe.address.to_string()),
                          "It is starting, or cut off from its controller. Look in its log."});
    }
  }
  if (guide == facts.bootstrap.end())
    return conclude("The connection", "", findings,
                    {"The addresses that brokers advertise, since no bootstrap address answered."});
  for (const auto& [id, probe] : facts.advertised) {
    if (auto finding = bad_advertisement(facts, *guide, id, probe)) findings.push_back(std::move(*finding));
    if (answered(probe) && !probe.broker)
      unseen.push_back(fmt::format("Whether {} is really broker {}: it would not show its settings.",
                                   probe.address.to_string(), id));
  }
  const std::string cluster = in_quotes(guide->cluster_id);
  return conclude(
      "The connection",
      facts.advertised.size() == 1
          ? fmt::format("the one live broker of cluster {} answers at the address that it advertises",
                        cluster)
          : fmt::format("all {} live brokers of cluster {} answer at the addresses that they advertise",
                        facts.advertised.size(), cluster),
      findings, std::move(unseen));
}

}  // namespace millrace::explain
