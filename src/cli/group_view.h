#pragma once

#include <string>

#include <millrace/admin.h>

// The commands that only look at groups. Each gives its exit status.
namespace millrace::cli {

int list_groups(Admin& admin, bool json);
int describe_group(Admin& admin, const std::string& name, bool json);

// Admin::describe_group(), with a suggestion for a misspelled name.
GroupInfo find_group(Admin& admin, const std::string& name);

}  // namespace millrace::cli
