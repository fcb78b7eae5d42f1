#include <cstdio>

#include <CLI/CLI.hpp>

#include "base/log.h"
#include "base/log_sink.h"
#include "cli/acl.h"
#include "cli/cluster.h"
#include "cli/completion.h"
#include "cli/consume.h"
#include "cli/explain.h"
#include "cli/group.h"
#include "cli/kit/command.h"
#include "cli/log_tool.h"
#include "cli/manual.h"
#include "cli/metadata.h"
#include "cli/migrate.h"
#include "cli/perf.h"
#include "cli/produce.h"
#include "cli/quota.h"
#include "cli/serve.h"
#include "cli/topic.h"
#include "cli/user.h"
#include "client/settings.h"
#include "config/reference_page.h"

namespace {

CLI::App* add_metadata_commands(CLI::App& app, millrace::cli::MetadataOptions& options) {
  using Action = millrace::cli::MetadataOptions::Action;
  CLI::App* metadata = app.add_subcommand("metadata", "Show, back up, restore or migrate the metadata");
  metadata->require_subcommand(1);
  const auto add = [&](const char* name, Action action, const char* help) {
    CLI::App* command = metadata->add_subcommand(name, help);
    command->callback([&options, action] { options.action = action; });
    CLI::Option* zookeeper = command->add_option("--zookeeper", options.zookeeper, "As zookeeper.connect");
    zookeeper->type_name("HOST:PORT[,...][/CHROOT]");
    command
        ->add_option("--config", options.config,
                     "A server.properties with zookeeper.digest; or set KAFKA_ZOOKEEPER_DIGEST")
        ->type_name("FILE")
        ->needs(zookeeper);
    if (action == Action::restore || action == Action::migrate) {
      zookeeper->required();
    } else {
      command->add_option("--from", options.from, "A data folder or a backup, instead of ZooKeeper")
          ->type_name("PATH")
          ->excludes(zookeeper);
    }
    return command;
  };
  add("dump", Action::dump, "Print brokers, topics, leaders and in-sync replicas as stored");
  add("backup", Action::backup, "Copy the metadata to a file")
      ->add_option("file", options.file, "The file to write")
      ->required();
  CLI::App* restore = add("restore", Action::restore, "Rebuild the metadata in a ZooKeeper that has lost it");
  restore->add_option("source", options.sources, "Backups or brokers' data folders; the newest is used")
      ->required();
  restore->add_flag("--overwrite", options.overwrite, "Replace the metadata that ZooKeeper holds");
  add("migrate", Action::migrate, "Make a stopped single node the first broker of a cluster")
      ->add_option("folder", options.folder, "The node's log.dirs")
      ->required();
  return metadata;
}

CLI::App* add_log_commands(CLI::App& app, millrace::cli::LogToolOptions& options) {
  using Action = millrace::cli::LogToolOptions::Action;
  CLI::App* logs = app.add_subcommand("log", "Show, check or repair partitions without a broker");
  logs->require_subcommand(1);
  const auto add = [&](const char* name, Action action, const char* help) {
    CLI::App* command = logs->add_subcommand(name, help);
    command->callback([&options, action] { options.action = action; });
    const char* what = action == Action::dump ? "A data folder, a partition's folder or a segment"
                                              : "A data folder or a partition's folder";
    command->add_option("path", options.path, what)->required();
    return command;
  };
  CLI::App* dump = add("dump", Action::dump, "Print each batch");
  dump->add_flag("--records", options.records, "Print keys, values and headers too");
  dump->add_flag("--json", options.json, "Print a JSON object on each line");
  add("verify", Action::verify, "Check every batch, index and checkpoint");
  CLI::App* repair = add("repair", Action::repair, "Take out what is damaged, and keep it in set-aside/");
  repair->add_flag("--yes", options.yes, "Do not ask first");
  repair->add_flag("--dry-run", options.dry_run, "Only say what would be done");
  repair->add_option("--metadata", options.metadata, "The first of log.dirs, if the path is in another")
      ->type_name("FOLDER");
  return logs;
}

// The commands that talk to brokers, in the order in which help lists them.
void add_client_commands(millrace::cli::kit::Command& root) {
  using namespace millrace::cli;
  add_topic_commands(root);
  add_produce_commands(root);
  add_consume_commands(root);
  add_group_commands(root);
  add_cluster_commands(root);
  add_user_commands(root);
  add_acl_commands(root);
  add_quota_commands(root);
  add_explain_commands(root);
  add_migrate_commands(root);
  add_perf_commands(root);
  add_completion_commands(root);
}

std::string client_settings_page() {
  return "# Client settings\n\n"
         "<!-- Made from src/client/settings_table.cpp: millrace settings --client > docs/client-settings.md "
         "-->\n\n"
         "The [library](library.md) and the [command line](cli.md) take these, by Kafka's names. Any other "
         "name is\n"
         "an error. The command line has shorter timeouts.\n\n" +
         millrace::client::settings_page();
}

}  // namespace

int main(int argc, char** argv) {
  using namespace millrace;

  CLI::App app("Millrace: an event broker that Kafka's clients use unchanged.", "millrace");
  app.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  app.require_subcommand(0, 1);

  cli::ServeOptions serve_options;
  CLI::App* serve = app.add_subcommand("serve", "Run a broker");
  serve->add_option("file", serve_options.file, "A server.properties file, with Kafka's setting names");
  serve
      ->add_option("--override", serve_options.overrides,
                   "A setting that wins over the file and KAFKA_* variables")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  const std::string first_word = words.empty() ? "" : words.front();
  cli::kit::Command root(app);
  // A broker's start does not pay for them.
  if (first_word != "serve") add_client_commands(root);
  CLI::App* settings = app.add_subcommand("settings", "List every setting, as Markdown");
  bool of_clients = false;
  settings->add_flag("--client", of_clients, "Those of clients, not of a broker");
  cli::MetadataOptions metadata_options;
  const CLI::App* metadata = add_metadata_commands(app, metadata_options);
  cli::LogToolOptions log_options;
  const CLI::App* logs = add_log_commands(app, log_options);

  if (first_word == cli::kCompleteCommand) return cli::complete(app, std::span(words).subspan(1));
  if (first_word == cli::kManualCommand) {
    fmt::print("{}", cli::manual_page(app));
    return 0;
  }

  using cli::kit::kUsageError;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& asked) {
    return app.exit(asked);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "millrace: {}; see {} --help\n", log::printable(error.what()), root.chosen().path());
    return kUsageError;
  }

  if (const std::optional<int> status = root.run_chosen()) return *status;
  if (settings->parsed()) {
    fmt::print("{}", of_clients ? client_settings_page() : config::reference_page());
  } else if (logs->parsed()) {
    return static_cast<int>(cli::run_log_tool(log_options));
  } else if (metadata->parsed()) {
    if (const Result<> done = cli::run_metadata(metadata_options); !done) {
      fmt::print(stderr, "millrace: {}\n", log::printable(done.error().message));
      return 1;
    }
  } else if (!serve->parsed()) {
    fmt::print(stderr, "{}", app.help());
    return kUsageError;
  } else if (const Result<> served = cli::serve(serve_options); !served) {
    if (log::uses_json()) {
      log::error("{}", served.error().message);
    } else {
      fmt::print(stderr, "millrace: {}\n", log::printable(served.error().message));
    }
    return 1;
  }
  return 0;
}
