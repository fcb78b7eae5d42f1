#include <cstdio>

#include <CLI/CLI.hpp>

#include "base/log.h"
#include "cli/serve.h"
#include "config/reference_page.h"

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
  const CLI::App* settings = app.add_subcommand("settings", "List every setting, as Markdown");

  constexpr int kUsageError = 2;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& asked) {
    return app.exit(asked);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "millrace: {}; see millrace --help\n", log::printable(error.what()));
    return kUsageError;
  }

  if (settings->parsed()) {
    fmt::print("{}", config::reference_page());
  } else if (!serve->parsed()) {
    fmt::print(stderr, "{}", app.help());
    return kUsageError;
  } else if (const Result<> served = cli::serve(serve_options); !served) {
    fmt::print(stderr, "millrace: {}\n", log::printable(served.error().message));
    return 1;
  }
  return 0;
}
