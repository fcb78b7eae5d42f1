#pragma once

#include <vector>

#include "base/bytes.h"

namespace millrace::fuzz {

// A full request of each kind, in its oldest and newest version: a header and a body. Every name is "text".
std::vector<Bytes> sample_requests();

}  // namespace millrace::fuzz
