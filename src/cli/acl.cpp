#include "cli/acl.h"

#include "cli/acl_flags.h"
#include "cli/inner_admin.h"
#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "client/admin/acls.h"

namespace millrace::cli {
namespace {

using client::admin::Acls;
using security::Acl;

// Each command takes some of these.
struct Options {
  kit::ClientFlags client;
  kit::Consent consent;
  AclFlags acls;
  bool all = false;
};

void print_table(const Acls& acls) {
  kit::Table table({"PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN"});
  for (const Acl& acl : acls) {
    table.add({acl.principal, acl.host, std::string(name(acl.permission)), std::string(name(acl.operation)),
               std::string(name(acl.resource_type)), acl.resource, std::string(name(acl.pattern_type))});
  }
  table.print();
}

kit::JsonObject as_json(const Acl& acl) {
  return {{"principal", acl.principal},          {"host", acl.host},
          {"permission", name(acl.permission)},  {"operation", name(acl.operation)},
          {"resource", name(acl.resource_type)}, {"name", acl.resource},
          {"pattern", name(acl.pattern_type)}};
}

int create_acls(const Options& options) {
  const Acls wanted = options.acls.spelled_out();
  InnerAdmin admin(options.client);
  const Acls existing = admin.look(client::admin::list_acls);
  Acls missing = wanted;
  std::erase_if(missing, [&](const Acl& acl) { return existing.contains(acl); });
  const bool dry_run = options.consent.dry_run;
  if (!dry_run && !missing.empty()) admin.change(client::admin::create_acls, missing);
  if (options.client.json) {
    for (const Acl& acl : wanted) {
      kit::JsonObject object = as_json(acl);
      object["existed"] = existing.contains(acl);
      object["dry_run"] = dry_run;
      kit::print_json(object);
    }
    return kit::kSuccess;
  }
  print_table(wanted);
  const size_t old = wanted.size() - missing.size();
  kit::say(fmt::format("{} {}{}.", dry_run ? "Would create" : "Created",
                       kit::counted(std::ssize(missing), "ACL"),
                       old == 0 ? "" : fmt::format("; {} existed already", old)));
  return kit::kSuccess;
}

Acls selected(InnerAdmin& admin, const AclFlags& flags) {
  // So that a slip in an option is reported even if no broker answers.
  flags.select({});
  return flags.select(admin.look(client::admin::list_acls));
}

int list_acls(const Options& options) {
  InnerAdmin admin(options.client);
  const Acls acls = selected(admin, options.acls);
  if (options.client.json) {
    for (const Acl& acl : acls) kit::print_json(as_json(acl));
  } else {
    print_table(acls);
  }
  return kit::kSuccess;
}

// It deletes those that it has shown, and so none that is made while it waits for an answer.
int delete_acls(const Options& options) {
  if (options.acls.selects_all() != options.all)
    throw kit::UsageError("say which ACLs, as for millrace acl list, or else give --all alone");
  InnerAdmin admin(options.client);
  // The options that made an ACL must not also delete the one on a prefix of the same spelling.
  AclFlags flags = options.acls;
  const bool is_literal =
      !flags.pattern && !(flags.topics.empty() && flags.groups.empty() && flags.transactional_ids.empty());
  if (is_literal) flags.pattern = "literal";
  const Acls acls = selected(admin, flags);
  if (acls.empty())
    throw std::runtime_error(is_literal ? "no literal ACL matches; see --resource-pattern-type"
                                        : "no ACL matches");
  if (!options.client.json) print_table(acls);
  const std::string what = kit::counted(std::ssize(acls), "ACL");
  const bool agreed = options.consent.given(fmt::format("Delete {}?", what));
  if (agreed) admin.change(client::admin::delete_acls, acls);
  if (!options.client.json) {
    kit::say(fmt::format("{} {}.", agreed ? "Deleted" : "Would delete", what));
    return kit::kSuccess;
  }
  for (const Acl& acl : acls) {
    kit::JsonObject object = as_json(acl);
    object["dry_run"] = !agreed;
    kit::print_json(object);
  }
  return kit::kSuccess;
}

void add_acl_flags(kit::Command& command, AclFlags& flags) {
  command.option("--allow-principal", flags.allow.principals, "Whom to allow: a user, or * for all")
      .shown_as("USER");
  command.option("--allow-host", flags.allow.hosts, "Only from this address").shown_as("IP");
  command.option("--deny-principal", flags.deny.principals, "Whom to deny; a denial wins").shown_as("USER");
  command.option("--deny-host", flags.deny.hosts, "Only from this address").shown_as("IP");
  command.option("-t,--topic", flags.topics, "A topic, or * for all").shown_as("TOPIC");
  command.option("-g,--group", flags.groups, "A group, or * for all").shown_as("GROUP");
  command.option("--transactional-id", flags.transactional_ids, "A transactional id, or * for all")
      .shown_as("ID");
  command.flag("--cluster", flags.cluster, "The cluster itself");
  command.option("--operation", flags.operations, "One, or a list with commas")
      .shown_as(
          "{all,read,write,create,delete,alter,describe,describe-configs,alter-configs,cluster-action,"
          "idempotent-write}");
  command.flag("--producer", flags.producer,
               "Write, describe and create the topics; use the transactional ids");
  command.flag("--consumer", flags.consumer, "Read and describe the topics; read the groups");
}

}  // namespace

void add_acl_commands(kit::Command& root) {
  kit::Command& acl = root.subcommand("acl", "Create, list or delete ACLs");
  auto& options = acl.keep<Options>();
  kit::Command& create = acl.subcommand("create", "Allow or deny operations on resources");
  kit::Command& list = acl.subcommand("list", "List ACLs: all, or those that the options select");
  kit::Command& remove = acl.subcommand("delete", "Delete the ACLs that the options select");
  for (kit::Command* command : {&create, &list, &remove}) add_acl_flags(*command, options.acls);

  create.option("--resource-pattern-type", options.acls.pattern, "Whether the names are whole, or prefixes")
      .one_of({"literal", "prefixed"});
  create.flag("--dry-run", options.consent.dry_run, "Only say what would be done");
  create.footer(
      "Example: millrace acl create --allow-principal ann --consumer --topic orders --group billing");
  create.runs([&options] { return create_acls(options); });

  for (kit::Command* command : {&list, &remove}) {
    command->option("--principal", options.acls.principals, "Whether allowed or denied").shown_as("USER");
    command
        ->option("--resource-pattern-type", options.acls.pattern,
                 "match: also the prefixes and * that cover a name")
        .one_of({"any", "match", "literal", "prefixed"});
  }
  list.runs([&options] { return list_acls(options); });
  remove.flag("--all", options.all, "Every ACL");
  kit::add_consent_flags(remove, options.consent);
  remove.runs([&options] { return delete_acls(options); });

  for (kit::Command* command : {&create, &list, &remove}) kit::add_client_flags(*command, options.client);
}

}  // namespace millrace::cli
