#pragma once

#include <string>
#include <vector>

namespace millrace::cli::kit {

// Columns aligned to the left, two spaces apart. Cells are made printable, and an empty one shows as "-".
class Table {
 public:
  // Without headings it suits pairs of a label and a value.
  explicit Table(std::vector<std::string> headings = {});

  void add(std::vector<std::string> cells);
  // Every line ends in a newline, and none in a space.
  std::string text() const;
  void print() const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace millrace::cli::kit
