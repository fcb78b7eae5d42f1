#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/test_visitors.h"

namespace millrace::protocol {

// Fills any message: one element in every array, and in every other field a value that is not its default.
class Sampler {
 public:
  // Leaves null the optional field that is met at this position, counting from zero.
  explicit Sampler(int null_position = -1) : until_null_(null_position) {}

  bool left_a_null() const { return left_a_null_; }

  template <typename T>
  void fill(T& value) {
    if constexpr (std::integral<T>) {
      value = 77;
    } else {
      for_each_field(value, [this](const char*, auto& field) { this->fill(field); });
    }
  }

  template <typename T>
  void fill(std::vector<T>& array) {
    array.resize(1);
    fill(array[0]);
  }

  template <typename T>
  void fill(std::optional<T>& field) {
    if (until_null_-- == 0) {
      field.reset();
      left_a_null_ = true;
    } else {
      field = T{};
      fill(*field);
    }
  }

  void fill(bool& flag) { flag = !flag; }
  void fill(double& number) { number = 7.5; }
  void fill(ErrorCode& code) { code = ErrorCode::not_controller; }
  void fill(Uuid& id) { id.bytes.fill(7); }
  void fill(std::string& text) { text = "text"; }
  void fill(Records& records) { records = as_bytes("batches"); }

 private:
  int until_null_;
  bool left_a_null_ = false;
};

}  // namespace millrace::protocol
