#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace millrace::metadata::zookeeper {

struct Address {
  std::string hosts;  // Each with its port.
  std::string root;   // <chroot>/millrace
};

// Reads host[:port],host[:port][/chroot]. The error is Errc::invalid_config.
Result<Address> parse_address(std::string_view connect);

}  // namespace millrace::metadata::zookeeper
