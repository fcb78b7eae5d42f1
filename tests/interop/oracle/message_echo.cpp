// Millrace's side of test_message_oracle.py. Every answer is a line of JSON.
//   message_echo describe   the error codes and API keys, then what each message can hold in each version
//   message_echo echo       decodes and encodes again each input line: NAME VERSION HEX

#include <iostream>
#include <map>

#include "interop/oracle/json.h"
#include "protocol/framing.h"
#include "unit/protocol/sample.h"

namespace millrace::protocol {
namespace {

// Gives every array of structs one element, so that nested defaults show too.
struct Unfolder {
  template <typename T>
  static constexpr bool kIsStruct = requires(T& value, Unfolder visit) { for_each_field(value, visit); };

  template <typename T>
  void operator()(const char*, T& value) const {
    if constexpr (kIsStruct<T>) for_each_field(value, *this);
  }

  template <typename T>
  void operator()(const char* name, std::vector<T>& array) const {
    if constexpr (kIsStruct<T>) (*this)(name, array.emplace_back());
  }

  template <typename T>
  void operator()(const char* name, std::optional<T>& field) const {
    field = T{};
    (*this)(name, *field);
  }
};

template <Message M>
std::string echo(ByteView bytes, int16_t version) {
  Reader reader(bytes);
  M message;
  decode(reader, message, version);
  if (!reader.ok()) return Json::enclose('"', reader.status().error().message, '"');
  return fmt::format(R"({{"values":{},"bytes":{},"unread":{}}})", Json::of(message),
                     Json::hex(to_bytes(message, version)), reader.remaining());
}

template <Message M>
int header_version(int16_t version) {
  if constexpr (requires { typename M::Response; }) {
    return detail::request_header_version(is_flexible<M>(version));
  } else if constexpr (requires { M::kApiKey; }) {
    return detail::response_header_version<M>(version);
  } else {
    return -1;
  }
}

// What is left after a round trip of a full message, and of one with each optional field null in turn.
template <Message M>
std::string describe_version(int16_t version) {
  std::string echoes;
  for (int position = -1;; ++position) {
    M message;
    Sampler sampler(position);
    sampler.fill(message);
    if (position >= 0 && !sampler.left_a_null()) break;
    Json::add(echoes, echo<M>(to_bytes(message, version), version));
  }
  return fmt::format(R"({{"version":{},"header":{},"echoes":[{}]}})", version, header_version<M>(version),
                     echoes);
}

template <Message M>
void describe(const char* schema) {
  M defaults;
  for_each_field(defaults, Unfolder());
  M full;
  Sampler().fill(full);
  int api_key = -1;
  if constexpr (requires { M::kApiKey; }) api_key = std::to_underlying(M::kApiKey);
  std::string versions;
  for (int16_t version = M::kMinVersion; version <= M::kMaxVersion; ++version) {
    Json::add(versions, describe_version<M>(version));
  }
  fmt::print(R"({{"name":"{}","schema":"{}","api_key":{},"defaults":{},"full":{},"versions":[{}]}})"
             "\n",
             M::kName, schema, api_key, Json::of(defaults), Json::of(full), versions);
}

template <typename Enum>
std::string names_of(std::string_view unlisted) {
  std::string members;
  for (int16_t value = -1; value < 1000; ++value) {
    if (name(Enum{value}) != unlisted)
      Json::add(members, fmt::format(R"("{}":{})", name(Enum{value}), value));
  }
  return Json::enclose('{', members, '}');
}

void describe_all() {
  fmt::print(R"({{"errors":{},"apis":{}}})"
             "\n",
             names_of<ErrorCode>("unknown"), names_of<ApiKey>("Unknown"));
  for_each_message([]<Message M>(const char* schema, const M&) { describe<M>(schema); });
}

void echo_all() {
  std::map<std::string_view, std::string (*)(ByteView, int16_t)> echoes;
  for_each_message([&]<Message M>(const char*, const M&) { echoes[M::kName] = echo<M>; });
  std::string name;
  std::string digits;
  for (int16_t version = 0; std::cin >> name >> version && std::getline(std::cin, digits);) {
    Bytes bytes;
    for (size_t at = 1; at < digits.size(); at += 2) {
      bytes.push_back(static_cast<uint8_t>(std::stoi(digits.substr(at, 2), nullptr, 16)));
    }
    fmt::print("{}\n", echoes.at(name)(bytes, version));
  }
}

}  // namespace
}  // namespace millrace::protocol

int main(int argc, char** argv) {
  const std::string_view command = argc == 2 ? argv[1] : "";
  if (command == "describe") {
    millrace::protocol::describe_all();
  } else if (command == "echo") {
    millrace::protocol::echo_all();
  } else {
    fmt::print(stderr, "usage: message_echo describe|echo\n");
    return 2;
  }
}
