// Text that people write: a broker's and a client's settings, and the small languages within them.

#include "client/settings.h"

#include "base/check.h"
#include "cli/pipes/record_format.h"
#include "cli/pipes/record_json.h"
#include "config/jaas.h"
#include "config/load.h"
#include "config/properties.h"
#include "config/table.h"
#include "fuzz/targets.h"
#include "metadata/zookeeper/address.h"
#include "security/principal_rules.h"

namespace millrace::fuzz {
namespace {

enum Language : uint8_t {
  kFile,
  kVariable,
  kClientFile,
  kJaas,
  kRules,
  kZooKeeper,
  kJson,
  kFormat,
  kLanguages
};

void load_broker(const config::Sources& sources) {
  const auto loaded = config::load(sources);
  MILLRACE_CHECK(loaded ? !loaded->config.listeners.empty() : loaded.error().code == Errc::invalid_config);
}

void load_client(std::string_view text) {
  const auto properties = config::parse_properties("fuzz", text);
  if (!properties) return;
  Settings given;
  for (const config::Property& property : *properties) given[property.key] = property.value;
  std::ignore = client::ClientSettings::parse(given);
}

// The rules, then a subject.
void map_principal(ByteView input) {
  const std::vector<ByteView> parts = parts_of(input);
  const auto rules = security::PrincipalRules::parse(as_text(parts.front()));
  if (rules) std::ignore = rules->user_of(as_text(parts.back()));
}

void parse_text(ByteView input) {
  const std::string text(as_text(input.subspan(1)));
  switch (input[0] % kLanguages) {
    case kFile:
      return load_broker({.file = config::PropertiesFile{"fuzz", text}});
    case kVariable:
      return load_broker({.environment = {text}});
    case kClientFile:
      return load_client(text);
    case kJaas:
      std::ignore = config::parse_jaas(text);
      return;
    case kRules:
      return map_principal(input.subspan(1));
    case kZooKeeper:
      std::ignore = metadata::zookeeper::parse_address(text);
      return;
    case kJson:
      std::ignore = cli::parse_json_record(text);
      return;
    default:
      std::ignore = cli::RecordFormat::parse(text, {});
  }
}

std::vector<Bytes> text_seeds() {
  const std::string jaas =
      R"(org.apache.kafka.common.security.plain.PlainLoginModule required username="a" password="b" user_a="b";)";
  const std::vector<std::pair<Language, std::string>> texts{
      {kFile,
       "listeners=A://[::1]:1,SSL://:2\r\nlistener.security.protocol.map=A:SASL_SSL,SSL:SSL\n"
       "ssl.keystore.location=\\u0061.p12\nsasl.enabled.mechanisms=PLAIN,\\\n  SCRAM-SHA-256\n"
       "zookeeper.connect=z:1/a\ninter.broker.listener.name=A\nsasl.mechanism.inter.broker.protocol=PLAIN\n"
       "listener.name.a.plain.sasl.jaas.config=" +
           jaas},
      {kFile,
       "sasl.initial.users=SCRAM-SHA-256=[name=a,password=b]\nauthorizer.class.name=acl\n"
       "super.users=User:a;User:b\nmax.connections.per.ip.overrides=127.0.0.1:5,[::1]:6\nlog.dirs=/a,b/../c"},
      {kVariable, "KAFKA_LISTENER_NAME_A_SSL_CLIENT_AUTH=required"},
      {kClientFile,
       "bootstrap.servers=a:1,[::1]:2\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
       "acks=all\nsasl.jaas.config=" +
           jaas},
      {kJaas, jaas},
      {kRules, fmt::format("RULE:^CN=(.*?),OU=\\/(.*)$/$1@$2/L, DEFAULT{}CN=Ann,OU=/x", kSeparator)},
      {kZooKeeper, "a:2181,[::1]:2/root/b"},
      {kJson,
       R"({"key_hex":"00ff","value":{"a":[1,"\u00e9"]},"headers":[{"key":"h","value":null}],"partition":1})"},
      {kFormat, "%p %k\\t%s\\n"}};
  std::vector<Bytes> seeds;
  seeds.reserve(texts.size());
  for (const auto& [language, text] : texts) seeds.push_back(joined(language, {to_bytes(as_bytes(text))}));
  for (const config::Setting& setting : config::broker_settings()) {
    const std::string line = fmt::format("{}={}\n", setting.name, setting.default_value.value_or("a"));
    seeds.push_back(joined(kFile, {to_bytes(as_bytes(line))}));
  }
  return seeds;
}

}  // namespace

Target settings_target() { return {"settings", parse_text, text_seeds}; }

}  // namespace millrace::fuzz
