#pragma once

#include <string>
#include <vector>

#include "storage/offline/inspection.h"

namespace millrace::cli {

struct Findings {
  std::vector<storage::offline::Inspection> damaged;
  size_t unreadable = 0;
};

// Inspects each folder and prints what is wrong with it, a line for each thing. One that cannot be inspected
// stops no other.
Findings inspect_and_print(io::Disk& disk, const std::vector<std::string>& folders);

}  // namespace millrace::cli
