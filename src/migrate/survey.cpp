#include "migrate/survey.h"

#include <re2/re2.h>

#include "client/admin/answers.h"
#include "client/admin/topics.h"
#include "protocol/create_partitions.h"

namespace millrace::migrate {
namespace {

namespace admin = client::admin;
using client::topic_subject;
using enum Pair::Standing;

constexpr size_t kChangesAtOnce = 16;

std::unique_ptr<RE2> compiled(const std::string& pattern) {
  return std::make_unique<RE2>(pattern, RE2::Quiet);
}

bool has_code(const ClientError& error, ErrorCode code) {
  return error.broker_code() == std::to_underlying(code);
}

// None for a cluster that has no authorizer.
io::Task<Outcome<std::optional<admin::Acls>>> acls_of(const Site& site) {
  Attempts attempts = site.attempts();
  auto listed = co_await admin::list_acls(site.cluster, attempts);
  if (listed) co_return std::optional(std::move(*listed));
  const ClientError& error = listed.error();
  if (has_code(error, ErrorCode::security_disabled)) co_return std::optional<admin::Acls>();
  if (!has_code(error, ErrorCode::cluster_authorization_failed)) co_return site.blame(error);
  co_return failure(Kind::refused, "{}: {}; --no-acls leaves them out", site.name, error.what());
}

admin::Acls without(const admin::Acls& these, const admin::Acls& those) {
  admin::Acls rest;
  std::ranges::set_difference(these, those, std::inserter(rest, rest.end()));
  return rest;
}

}  // namespace

std::optional<std::string> pattern_fault(const std::string& pattern) {
  const auto expression = compiled(pattern);
  return expression->ok() ? std::nullopt : std::optional(expression->error());
}

Selection::Selection(const Options& options) {
  std::ranges::transform(options.topics, std::back_inserter(included_), compiled);
  std::ranges::transform(options.excluded, std::back_inserter(excluded_), compiled);
}

Selection::~Selection() = default;

bool Selection::has(const std::string& topic) const {
  const auto matches = [&](const std::unique_ptr<RE2>& pattern) { return RE2::FullMatch(topic, *pattern); };
  return (included_.empty() || std::ranges::any_of(included_, matches)) &&
         std::ranges::none_of(excluded_, matches);
}

std::string_view cluster_of(std::string_view origin) { return origin.substr(0, origin.rfind('/')); }

Survey::Survey(Session& session, std::string source_cluster)
    : session_(session),
      source_cluster_(std::move(source_cluster)),
      only_looks_(session.options.dry_run || session.options.mode == Mode::verify),
      selection_(session.options) {}

io::Task<Outcome<Pairs>> Survey::take() {
  Attempts attempts = session_.target.attempts();
  while (true) {
    Outcome<Pairs> pairs = co_await try_once();
    if (!pairs) co_return pairs;
    const Pairs late = with_standing(*pairs, unsettled);
    if (late.empty()) co_return pairs;
    const auto cause =
        failure(Kind::timed_out, "not every broker knows {} yet", topic_subject(late.begin()->first));
    if (const Outcome<> again = co_await attempts.pause(cause.error()); !again)
      co_return failure(again.error());
  }
}

io::Task<Outcome<Pairs>> Survey::try_once() {
  const Options& options = session_.options;
  const auto imports = co_await list_imports(session_.target);
  if (!imports) co_return failure(imports.error());
  Outcome<Pairs> pairs = co_await match(*imports);
  if (!pairs) co_return pairs;
  // Before any record is copied, so that none is ever less protected than it was.
  if (options.copies_acls && options.mode != Mode::verify) {
    if (const Outcome<> copied = co_await copy_acls(*pairs); !copied) co_return failure(copied.error());
  }

  std::vector<std::string> names;
  for (const auto& [name, pair] : *pairs) {
    if (pair.standing != blocked) names.push_back(name);
  }
  const auto originals = co_await describe_configs(session_.source, names);
  if (!originals) co_return failure(originals.error());
  std::map<std::string, ConfigPlan> plans;
  for (const std::string& name : names) {
    Pair& pair = pairs->at(name);
    if (!originals->contains(name)) pair.standing = unsettled;
    if (pair.standing == unsettled) continue;
    pair.compacts = compacts(originals->at(name));
    if (pair.standing == opened || options.mode == Mode::verify) continue;
    plans[name] = plan_configs(originals->at(name), options.configs, pair.target_replicas);
    for (const std::string& remark : plans[name].remarks)
      session_.note(fmt::format("{}: {}", topic_subject(name), remark));
  }
  if (!only_looks_) {
    if (const Outcome<> begun = co_await begin(*pairs, *imports, plans); !begun)
      co_return failure(begun.error());
  }

  std::erase_if(names, [&](const std::string& name) {
    return pairs->at(name).standing != copying && pairs->at(name).standing != opened;
  });
  const auto copies = co_await describe_configs(session_.target, names);
  if (!copies) co_return failure(copies.error());
  std::vector<std::pair<Pair*, admin::ConfigChanges>> work;
  for (const std::string& name : names) {
    Pair& pair = pairs->at(name);
    if (!copies->contains(name)) pair.standing = unsettled;
    if (pair.standing == unsettled) continue;
    pair.compacts |= compacts(copies->at(name));
    if (only_looks_ || pair.standing != copying) continue;
    admin::ConfigChanges changes = changes_for(plans.at(name), copies->at(name));
    if (!changes.empty() || pair.target_partitions < pair.partitions)
      work.emplace_back(&pair, std::move(changes));
  }
  const Outcome<> aligned = co_await in_parallel(work.size(), kChangesAtOnce, [&](size_t index) {
    return align(*work[index].first, work[index].second);
  });
  if (!aligned) co_return failure(aligned.error());
  co_return pairs;
}

io::Task<Outcome<Pairs>> Survey::match(const Imports& imports) {
  const Site& source = session_.source;
  const Site& target = session_.target;
  Attempts at_source = source.attempts();
  const auto originals = co_await admin::list_topics(source.cluster, at_source);
  if (!originals) co_return source.blame(originals.error());
  Attempts at_target = target.attempts();
  const auto copies = co_await admin::list_topics(target.cluster, at_target);
  if (!copies) co_return target.blame(copies.error());
  const Outcome<ClusterInfo> cluster = co_await admin::describe_cluster(target.cluster, at_target);
  if (!cluster) co_return target.blame(cluster.error());

  Pairs pairs;
  for (const TopicInfo& original : *originals) {
    if (original.internal || original.partitions.empty() || !selection_.has(original.name)) continue;
    const auto import = imports.find(original.name);
    const auto copy = std::ranges::lower_bound(*copies, original.name, {}, &TopicInfo::name);
    const bool exists = copy != copies->end() && copy->name == original.name && !copy->partitions.empty();
    Pair& pair = pairs[original.name] =
        pair_of(original, import == imports.end() ? nullptr : &import->second, exists ? &*copy : nullptr);
    if (pair.standing != absent) continue;
    const size_t had = original.partitions.front().replicas.size();
    const size_t fitting = std::clamp<size_t>(had, 1, cluster->brokers.size());
    pair.target_replicas = session_.options.replicas.value_or(static_cast<int16_t>(fitting));
    if (!session_.options.replicas && fitting < had && session_.options.mode != Mode::verify) {
      session_.note(
          fmt::format("topics with {} replicas get {}, one on each live broker of the target", had, fitting));
    }
  }
  for (const auto& [name, import] : imports) {
    const bool is_ours = cluster_of(import.source) == source_cluster_ && selection_.has(name);
    if (is_ours && state_of(import) == ImportState::importing && !pairs.contains(name)) {
      session_.note(topic_subject(name) +
                    " is gone from the source; its copy stays closed until it is deleted, or opened with "
                    "--source-lost");
    }
  }
  co_return pairs;
}

Pair Survey::pair_of(const TopicInfo& original, const Import* import, const TopicInfo* copy) {
  Pair pair{.name = original.name,
            .origin = fmt::format("{}/{}", source_cluster_, original.id),
            .source_id = TopicId::parse(original.id).value_or(TopicId()),
            .partitions = static_cast<int32_t>(original.partitions.size())};
  for (const TopicInfo::Partition& partition : original.partitions)
    pair.leader_epoch = std::max(pair.leader_epoch, partition.leader_epoch);
  if (import == nullptr) {
    // Where changes may be made, the controller is asked to begin, since it knows best.
    if (copy != nullptr && only_looks_)
      block(pair, "the target has a topic of that name; delete it there, or leave it out with --exclude");
    return pair;
  }
  pair.target_id = import->topic_id;
  pair.target_partitions = import->partitions;
  if (cluster_of(import->source) != source_cluster_) {
    block(pair, "the target has one from another cluster; delete it there, or leave it out with --exclude");
  } else if (import->source != pair.origin) {
    block(pair,
          "it was deleted and made again on the source; delete the old copy from the target, or leave it out "
          "with --exclude");
  } else if (copy == nullptr) {
    pair.standing = unsettled;
  } else {
    pair.standing = state_of(*import) == ImportState::opened ? opened : copying;
    pair.target_replicas = static_cast<int16_t>(copy->partitions.front().replicas.size());
    if (pair.standing == copying && pair.target_partitions > pair.partitions)
      session_.note(topic_subject(pair.name) + " has more partitions on the target than on the source");
  }
  return pair;
}

void Survey::block(Pair& pair, std::string_view why) {
  pair.standing = blocked;
  session_.problem(fmt::format("{} cannot be copied: {}", topic_subject(pair.name), why));
}

io::Task<Outcome<>> Survey::begin(Pairs& pairs, const Imports& imports,
                                  const std::map<std::string, ConfigPlan>& plans) {
  const bool standby = session_.options.standby;
  std::vector<Order> orders;
  for (const auto& [name, plan] : plans) {
    const Pair& pair = pairs.at(name);
    if (pair.standing != absent && (!standby || imports.at(name).compacts)) continue;
    orders.push_back({.name = name,
                      .source = pair.origin,
                      .leader_epoch = pair.leader_epoch,
                      .compacts = standby,
                      .partitions = pair.partitions,
                      .replication_factor = pair.target_replicas});
    for (const auto& [key, value] : plan.own) orders.back().configs.push_back({key, value});
  }
  const auto answers = co_await steer(session_.target, Action::begin, orders);
  if (!answers) co_return failure(answers.error());
  const bool made_some = std::ranges::count(*answers, ErrorCode::none, &Import::error_code) > 0;
  for (size_t index = 0; index < orders.size(); ++index) {
    const Import& answer = (*answers)[index];
    Pair& pair = pairs.at(orders[index].name);
    if (answer.error_code == ErrorCode::topic_already_exists) {
      block(pair, "the target has a topic of that name; delete it there, or leave it out with --exclude");
    } else if (answer.error_code == ErrorCode::policy_violation && made_some) {
      pair.standing = unsettled;  // One request may make only so many partitions.
    } else if (answer.error_code != ErrorCode::none) {
      block(pair, session_.target.blame(refusal_of(answer)).error().what());
    } else {
      pair.standing = state_of(answer) == ImportState::opened ? opened : copying;
      pair.target_id = answer.topic_id;
      pair.target_partitions = answer.partitions;
    }
  }
  co_return Outcome<>();
}

io::Task<Outcome<>> Survey::align(Pair& pair, admin::ConfigChanges changes) {
  const Site& target = session_.target;
  Attempts attempts = target.attempts();
  Outcome<> done;
  if (!changes.empty())
    done = co_await admin::alter_configs(target.cluster, Resource::topic, pair.name, changes, attempts);
  if (done && pair.target_partitions < pair.partitions) {
    protocol::CreatePartitionsRequest request{.timeout_ms = admin::millis_left(attempts)};
    request.topics.push_back({pair.name, pair.partitions, std::nullopt});
    const auto grown =
        co_await admin::ask_about(target.cluster, client::AnyBroker(), std::move(request),
                                  &protocol::CreatePartitionsResponse::results, "partitions", attempts);
    // An earlier try, or another run, may have added them.
    if (grown || has_code(grown.error(), ErrorCode::invalid_partitions)) pair.standing = unsettled;
    if (pair.standing != unsettled) done = failure(grown.error());
  }
  if (done) co_return done;
  const Kind kind = done.error().kind();
  if (kind == Kind::not_found) {
    pair.standing = unsettled;
  } else if (kind == Kind::refused || kind == Kind::invalid) {
    block(pair, target.blame(done.error()).error().what());
  } else {
    co_return target.blame(done.error());
  }
  co_return Outcome<>();
}

bool Survey::concerns(const security::Acl& acl, const Pairs& pairs) const {
  if (acl.resource_type != security::ResourceType::topic || selection_.has_all()) return true;
  if (acl.pattern_type == security::PatternType::literal)
    return acl.resource == "*" || selection_.has(acl.resource);
  const auto first = pairs.lower_bound(acl.resource);
  return first != pairs.end() && first->first.starts_with(acl.resource);
}

io::Task<Outcome<>> Survey::copy_acls(const Pairs& pairs) {
  const Site& target = session_.target;
  // After the cut-over the target's ACLs are its own.
  if (!pairs.empty() && with_standing(pairs, opened).size() == pairs.size()) co_return Outcome<>();
  const auto listed = co_await acls_of(session_.source);
  if (!listed) co_return failure(listed.error());
  if (!*listed) co_return Outcome<>();
  admin::Acls wanted;
  for (const security::Acl& acl : **listed) {
    if (!security::is_concrete(acl)) {
      session_.note(
          fmt::format("an ACL for {} is of a kind that Millrace lacks", log::printable(acl.principal)));
    } else if (concerns(acl, pairs)) {
      wanted.insert(acl);
    }
  }
  const auto present = co_await acls_of(target);
  if (!present) co_return failure(present.error());
  if (!*present) {
    if (wanted.empty()) co_return Outcome<>();
    co_return failure(Kind::refused,
                      "the source has ACLs, and the target has no authorizer; set authorizer.class.name "
                      "there, or add --no-acls to copy the records unprotected");
  }
  const admin::Acls missing = without(wanted, **present);
  // Only what this run saw on the source is known not to be the target's own.
  const admin::Acls revoked = without(copied_acls_.value_or(admin::Acls()), **listed);
  if (!copied_acls_) {
    for (const security::Acl& acl : without(**present, **listed))
      session_.note("this ACL is only on the target, and stays: " + to_string(acl));
  }
  if (only_looks_) {
    if (!missing.empty()) session_.note(fmt::format("ACLs to copy: {}", missing.size()));
    co_return Outcome<>();
  }
  Attempts attempts = target.attempts();
  Outcome<> changed;
  if (!missing.empty()) changed = co_await admin::create_acls(target.cluster, missing, attempts);
  if (changed && !revoked.empty()) changed = co_await admin::delete_acls(target.cluster, revoked, attempts);
  if (!changed) co_return target.blame(changed.error());
  copied_acls_ = std::move(wanted);
  co_return changed;
}

}  // namespace millrace::migrate
