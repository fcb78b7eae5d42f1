#include "rig.h"

#include <iostream>

namespace millrace::testing {
namespace {

// A request is a line on standard output, and its answer a line on standard input.
std::string ask_runner(const std::string& request) {
  std::cout << "\n@rig " << request << '\n' << std::flush;
  std::string answer;
  if (!std::getline(std::cin, answer)) throw std::runtime_error("run this through ./dev interop");
  return answer;
}

}  // namespace

Settings settings(Settings extra) {
  static const std::string bootstrap = ask_runner("bootstrap");
  extra.try_emplace("bootstrap.servers", bootstrap);
  return extra;
}

std::string new_name() { return ask_runner("name"); }

std::string new_topic(int partitions) { return ask_runner("topic " + std::to_string(partitions)); }

int leader_of(const std::string& topic, int partition) {
  return std::stoi(ask_runner("leader " + topic + " " + std::to_string(partition)));
}

void kill_broker(int broker) { ask_runner("kill " + std::to_string(broker)); }
void start_broker(int broker) { ask_runner("start " + std::to_string(broker)); }
void pause_broker(int broker) { ask_runner("pause " + std::to_string(broker)); }
void resume_broker(int broker) { ask_runner("resume " + std::to_string(broker)); }

void until(const std::function<bool()>& step) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!step()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("the condition never held");
  }
}

}  // namespace millrace::testing
