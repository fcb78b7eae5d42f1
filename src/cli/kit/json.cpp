#include "cli/kit/json.h"

#include "cli/kit/text.h"

namespace millrace::cli::kit {

void print_json(const Json& value) { say(json_text(value)); }

}  // namespace millrace::cli::kit
