#pragma once

#include <string_view>

#include "base/result.h"
#include "config/jaas.h"
#include "config/security.h"
#include "config/settings.h"

// Kafka's `ssl.*` and `sasl.*` settings, as brokers and clients both spell them. An error is
// Errc::invalid_config, names the setting and never quotes a secret.
namespace millrace::config {

// Whether parse_tls() reads a setting of this name.
bool is_tls_setting(std::string_view name);

// Other names are skipped, and no file is opened. `prefixes` has, for messages, what stood before a name.
Result<io::TlsSettings> parse_tls(const Settings& settings, const Settings& prefixes = {});

// PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, in any case. `setting` is for messages.
Result<Mechanism> parse_mechanism(std::string_view setting, std::string_view text);

// Whether it is Kafka's login module for that mechanism.
bool is_module_for(Mechanism mechanism, const JaasModule& module);
std::string_view module_for(Mechanism mechanism);

// From the values of sasl.mechanism and sasl.jaas.config.
Result<Login> parse_login(std::string_view mechanism, std::string_view jaas);

}  // namespace millrace::config
