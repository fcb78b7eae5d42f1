#include "io/real/paths.h"

#include <filesystem>

#include <sys/stat.h>
#include <unistd.h>

namespace millrace::io {

Result<std::string> resolve_path(const std::string& path) {
  if (path.empty()) return fail(Errc::not_found, "the path is empty");
  std::error_code code;
  const std::filesystem::path resolved = std::filesystem::canonical(path, code);
  if (code) return fail(Errc::not_found, "cannot find {}: {}", path, code.message());
  return resolved.string();
}

bool is_root_among_others_files(const std::string& path) {
  struct stat status{};
  return ::geteuid() == 0 && ::stat(path.c_str(), &status) == 0 && status.st_uid != 0;
}

}  // namespace millrace::io
