#pragma once

#include <string>

namespace millrace::config {

// The text of docs/settings.md.
std::string reference_page();

}  // namespace millrace::config
