#pragma once

#include <string>

#include "metadata/access.h"

namespace millrace::cli {

// A line for each ACL, user and quota, in the form of describe_metadata(). No salt or key is shown.
std::string describe_access(const metadata::Access& access);

}  // namespace millrace::cli
