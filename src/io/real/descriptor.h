#pragma once

#include <string_view>
#include <utility>

#include "base/result.h"

namespace millrace::io {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// errno as "cannot <action> <subject>: <reason>".
std::unexpected<Error> system_error(std::string_view action, std::string_view subject);

}  // namespace millrace::io
