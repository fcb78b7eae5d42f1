#pragma once

#include <string>

#include "metadata/view.h"

namespace millrace::cli {

// A line for each thing: its kind, its name, then key=value words. Users' text is quoted and escaped.
std::string describe_metadata(const metadata::View& view, const metadata::Claim& claim);

// Part of a sentence.
std::string summarise_metadata(const metadata::View& view);

}  // namespace millrace::cli
