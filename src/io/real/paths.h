#pragma once

#include <string>

#include "base/result.h"

namespace millrace::io {

// The absolute path of something that exists, without links, dots or a closing slash.
Result<std::string> resolve_path(const std::string& path);

// Whether this process is root's and the file is not, so that what it makes could lock the owner out.
bool is_root_among_others_files(const std::string& path);

}  // namespace millrace::io
