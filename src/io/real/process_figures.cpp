#include "io/real/process_figures.h"

#include <cstdlib>
#include <ctime>

#include <dirent.h>
#include <unistd.h>

#include "io/real/process.h"

namespace millrace::io {
namespace {

std::optional<int64_t> count_descriptors() {
  DIR* folder = opendir("/proc/self/fd");
  if (folder == nullptr) return std::nullopt;
  int64_t count = -1;  // The listing's own.
  while (const dirent* entry = readdir(folder)) count += entry->d_name[0] != '.' ? 1 : 0;
  closedir(folder);
  return count;
}

}  // namespace

ProcessFigures process_figures() {
  constexpr size_t kLongestLine = 4096;
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  ProcessFigures figures{
      .cpu_seconds = static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9,
      .open_descriptors = count_descriptors()};
  if (const Result<std::string> pages = read_text("/proc/self/statm", kLongestLine)) {
    char* rest = nullptr;
    figures.virtual_bytes = std::strtoll(pages->c_str(), &rest, 10) * getpagesize();
    figures.resident_bytes = std::strtoll(rest, nullptr, 10) * getpagesize();
  }
  return figures;
}

}  // namespace millrace::io
