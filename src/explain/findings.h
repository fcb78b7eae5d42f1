#pragma once

#include "explain/facts.h"
#include "explain/report.h"

// From facts to sentences. These ask nobody and read no clock.
namespace millrace::explain {

Report explain(const GroupFacts& facts);
Report explain(const TopicFacts& facts);
Report explain(const ConnectionFacts& facts);

}  // namespace millrace::explain
