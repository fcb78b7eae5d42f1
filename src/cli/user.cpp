#include "cli/user.h"

#include <ranges>

#include "cli/inner_admin.h"
#include "cli/kit/consent.h"
#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/topic_offsets.h"
#include "client/admin/users.h"
#include "config/credentials.h"
#include "io/real/process.h"
#include "io/real/secret_prompt.h"
#include "security/scram.h"

namespace millrace::cli {
namespace {

using client::admin::Credentials;
using client::admin::user_subject;
using config::Mechanism;

constexpr size_t kLongestPassword = 4096;

// Each command takes some of these.
struct Options {
  kit::ClientFlags client;
  kit::Consent consent;
  std::string name;
  std::optional<Mechanism> mechanism;
  std::optional<int32_t> iterations;
  std::optional<std::string> password_file;
};

std::string or_throw(Result<std::string> text) {
  if (!text) throw std::runtime_error(text.error().message);
  return std::move(*text);
}

std::string read_input() {
  std::string text(kLongestPassword + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), stdin));
  return text;
}

// No option takes the password itself, since other users of the machine can read a command line.
std::string read_password(const Options& options) {
  std::string password;
  if (options.password_file.value_or("-") != "-") {
    password = or_throw(io::read_text(*options.password_file, kLongestPassword));
  } else if (!kit::input_is_terminal()) {
    password = read_input();
  } else {
    password = or_throw(
        io::ask_secret(log::printable(fmt::format("Password for {}: ", user_subject(options.name)))));
    if (!password.empty() && or_throw(io::ask_secret("Again: ")) != password)
      throw std::runtime_error("the two passwords differ; nothing was changed");
  }
  if (password.size() > kLongestPassword)
    throw kit::UsageError(fmt::format("the password is longer than {} bytes", kLongestPassword));
  if (password.ends_with('\n')) password.pop_back();
  if (password.ends_with('\r')) password.pop_back();
  if (password.empty())
    throw kit::UsageError("the password is empty; type it, pipe it in, or give --password-file");
  if (password.contains('\n') || password.contains('\0') || !kit::is_utf8(password))
    throw kit::UsageError("the password must be one line of UTF-8");
  return password;
}

std::vector<std::string_view> mechanisms_of(const Credentials& credentials) {
  std::vector<std::string_view> names;
  for (const auto& [mechanism, iterations] : credentials) names.push_back(config::name(mechanism));
  return names;
}

kit::JsonObject as_json(const std::string& name, const Credentials& credentials) {
  kit::JsonArray list;
  for (const auto& [mechanism, iterations] : credentials)
    list.push_back(kit::JsonObject{{"mechanism", config::name(mechanism)}, {"iterations", iterations}});
  return {{"user", name}, {"credentials", std::move(list)}};
}

Credentials find_user(InnerAdmin& admin, const std::string& name) {
  const client::admin::Users users = admin.look(client::admin::list_users);
  if (const auto found = users.find(name); found != users.end()) return found->second;
  const auto names = std::views::keys(users);
  throw_with_suggestion(client::refusal(client::ErrorCode::resource_not_found, user_subject(name)), name,
                        {names.begin(), names.end()});
}

int store(InnerAdmin& admin, const Options& options, Credentials credentials, std::string_view deed) {
  for (auto& [mechanism, iterations] : credentials) iterations = options.iterations.value_or(iterations);
  admin.change(client::admin::set_password, options.name, read_password(options), credentials);
  if (options.client.json) {
    kit::print_json(as_json(options.name, credentials));
  } else {
    kit::say(fmt::format("{} {}, for {}.", deed, user_subject(options.name),
                         fmt::join(mechanisms_of(credentials), " and ")));
  }
  return kit::kSuccess;
}

void check(const Options& options) {
  check_name("the user's name", options.name);
  const int32_t iterations = options.iterations.value_or(security::kFewestIterations);
  if (iterations < security::kFewestIterations || iterations > security::kMostIterations) {
    throw kit::UsageError(fmt::format("--iterations: it must be from {} to {}", security::kFewestIterations,
                                      security::kMostIterations));
  }
}

int create_user(const Options& options) {
  check(options);
  InnerAdmin admin(options.client);
  if (admin.look(client::admin::list_users).contains(options.name))
    throw std::runtime_error(user_subject(options.name) + " exists already; see millrace user password");
  Credentials credentials;
  for (const Mechanism mechanism : {Mechanism::scram_sha_256, Mechanism::scram_sha_512}) {
    if (options.mechanism.value_or(mechanism) == mechanism)
      credentials[mechanism] = security::kFewestIterations;
  }
  return store(admin, options, std::move(credentials), "Created");
}

// Every credential changes, or the old password would still open the door.
int change_password(const Options& options) {
  check(options);
  InnerAdmin admin(options.client);
  Credentials credentials = find_user(admin, options.name);
  if (options.mechanism) credentials.emplace(*options.mechanism, security::kFewestIterations);
  return store(admin, options, std::move(credentials), "Changed the password of");
}

int list_users(const Options& options) {
  kit::Table table({"USER", "MECHANISM", "ITERATIONS"});
  for (const auto& [name, credentials] : InnerAdmin(options.client).look(client::admin::list_users)) {
    if (options.client.json) kit::print_json(as_json(name, credentials));
    for (const auto& [mechanism, iterations] : credentials)
      table.add({name, std::string(config::name(mechanism)), std::to_string(iterations)});
  }
  if (!options.client.json) table.print();
  return kit::kSuccess;
}

int delete_user(const Options& options) {
  InnerAdmin admin(options.client);
  Credentials credentials = find_user(admin, options.name);
  std::string what = user_subject(options.name);
  if (options.mechanism) {
    const std::string_view mechanism = config::name(*options.mechanism);
    std::erase_if(credentials, [&](const auto& entry) { return entry.first != options.mechanism; });
    if (credentials.empty())
      throw std::runtime_error(fmt::format("{} has no {} credential", what, mechanism));
    what = fmt::format("the {} credential of {}", mechanism, what);
  }
  const bool agreed = options.consent.given(fmt::format("Delete {}?", what));
  if (agreed) admin.change(client::admin::delete_credentials, options.name, credentials);
  if (options.client.json) {
    kit::JsonObject object = as_json(options.name, credentials);
    object["dry_run"] = !agreed;
    kit::print_json(object);
  } else {
    kit::say(fmt::format("{} {}.", agreed ? "Deleted" : "Would delete", what));
  }
  return kit::kSuccess;
}

void add_mechanism(kit::Command& command, Options& options, const std::string& help) {
  const auto take = [&options](const std::string& text) {
    const Result<Mechanism> mechanism = config::parse_mechanism("", text);
    if (!mechanism || *mechanism == Mechanism::plain)
      throw kit::UsageError(
          "it must be SCRAM-SHA-256 or SCRAM-SHA-512; users of PLAIN are in a broker's settings");
    options.mechanism = *mechanism;
  };
  command.parsed_option("--mechanism", take, help).shown_as("{SCRAM-SHA-256,SCRAM-SHA-512}");
}

}  // namespace

void add_user_commands(kit::Command& root) {
  kit::Command& user = root.subcommand("user", "Create, list or delete SCRAM users, or change a password");
  auto& options = user.keep<Options>();

  kit::Command& create = user.subcommand("create", "Create a user");
  create.option("user", options.name, "Its name").required();
  add_mechanism(create, options, "Only for this one, not both");
  create.runs([&options] { return create_user(options); });

  kit::Command& list = user.subcommand("list", "List users");
  list.runs([&options] { return list_users(options); });

  kit::Command& password = user.subcommand("password", "Change a user's password");
  add_mechanism(password, options, "For this one too, if the user lacks it");
  password.runs([&options] { return change_password(options); });

  kit::Command& remove = user.subcommand("delete", "Delete a user; its ACLs and quotas stay");
  add_mechanism(remove, options, "Only its credential for this one");
  kit::add_consent_flags(remove, options.consent);
  remove.runs([&options] { return delete_user(options); });

  for (kit::Command* command : {&password, &remove})
    command->option("user", options.name, "Its name").required().shown_as("USER");
  for (kit::Command* command : {&create, &password}) {
    command->option("--password-file", options.password_file, "Else a prompt, or standard input")
        .shown_as("FILE");
    command->option("--iterations", options.iterations, "The cost of the hash, from 4096 to 16384");
  }
  for (kit::Command* command : {&create, &list, &password, &remove})
    kit::add_client_flags(*command, options.client);
}

}  // namespace millrace::cli
