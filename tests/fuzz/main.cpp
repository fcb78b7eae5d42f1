// millrace_fuzz                          lists the targets
// millrace_fuzz TARGET --seeds FOLDER    writes the target's own seeds
// millrace_fuzz TARGET [ARGUMENT...]     runs libFuzzer; with a file, replays it

#include <fstream>

#include <fmt/format.h>

#include "base/log.h"
#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's.
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t*, size_t));

namespace millrace::fuzz {

std::vector<ByteView> parts_of(ByteView input) {
  std::vector<ByteView> parts;
  for (size_t end = 0; (end = as_text(input).find(kSeparator)) != std::string_view::npos;) {
    parts.push_back(input.first(end));
    input = input.subspan(end + kSeparator.size());
  }
  parts.push_back(input);
  return parts;
}

Bytes joined(uint8_t first_byte, const std::vector<Bytes>& parts) {
  Bytes input{first_byte};
  for (const Bytes& part : parts) {
    if (&part != parts.data()) input.insert(input.end(), kSeparator.begin(), kSeparator.end());
    input.insert(input.end(), part.begin(), part.end());
  }
  return input;
}

namespace {

Target chosen;

int run_one(const uint8_t* data, size_t size) {
  if (size > 0) chosen.run({data, size});
  return 0;
}

int write_seeds(const char* folder) {
  size_t number = 0;
  for (const Bytes& seed : chosen.seeds()) {
    if (!(std::ofstream(fmt::format("{}/seed-{}", folder, number++)) << as_text(seed))) return 1;
  }
  return 0;
}

int run(int argc, char** argv) {
  log::set_level(log::Level::off);
  for (const Target& target : {messages_target(), broker_target(), batches_target(), sasl_target(),
                               http_target(), settings_target(), stored_target()}) {
    if (argc == 1) fmt::print("{}\n", target.name);
    if (argc == 1 || target.name != argv[1]) continue;
    chosen = target;
    if (argc == 4 && std::string_view(argv[2]) == "--seeds") return write_seeds(argv[3]);
    argv[1] = argv[0];
    --argc;
    ++argv;
    return LLVMFuzzerRunDriver(&argc, &argv, run_one);
  }
  if (argc > 1) fmt::print(stderr, "there is no target named {}\n", argv[1]);
  return argc > 1 ? 2 : 0;
}

}  // namespace
}  // namespace millrace::fuzz

int main(int argc, char** argv) { return millrace::fuzz::run(argc, argv); }
