#pragma once

#include "json/json.h"

namespace millrace::cli::kit {

using json::append_json_string;
using json::is_utf8;
using json::Json;
using json::json_text;
using json::JsonArray;
using json::JsonObject;
using json::or_null;

void print_json(const Json& value);

}  // namespace millrace::cli::kit
