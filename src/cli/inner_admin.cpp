#include "cli/inner_admin.h"

#include "cli/kit/command.h"
#include "cli/kit/json.h"

namespace millrace::cli {
namespace {

constexpr io::Millis kPatient(60'000);
constexpr const char* kTimeout = "default.api.timeout.ms";

client::ClientSettings settings_of(const kit::ClientFlags& flags, Settings defaults) {
  defaults.emplace(kTimeout, std::to_string(kPatient.count()));
  return client::or_throw(client::ClientSettings::parse(flags.settings(defaults)));
}

}  // namespace

InnerAdmin::InnerAdmin(const kit::ClientFlags& flags, const Settings& defaults)
    : InnerAdmin(settings_of(flags, defaults)) {}

InnerAdmin::InnerAdmin(const client::ClientSettings& settings)
    : patient_(settings.millis(kTimeout)),
      brisk_(patient_ == kPatient ? io::Millis(std::stoll(kit::ClientFlags().settings().at(kTimeout)))
                                  : patient_),
      engine_(settings, Blocking(), /*creates_topics=*/false) {}

void check_name(std::string_view what, std::string_view name) {
  if (name.empty()) throw kit::UsageError(fmt::format("{} is empty", what));
  if (name.size() > protocol::kMaxStringSize)
    throw kit::UsageError(fmt::format("{} is longer than {} bytes", what, protocol::kMaxStringSize));
  if (!kit::is_utf8(name)) throw kit::UsageError(fmt::format("{} is not UTF-8", what));
}

}  // namespace millrace::cli
