#include "cli/kit/table.h"

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "base/log.h"
#include "cli/kit/progress.h"

namespace millrace::cli::kit {
namespace {

// fmt knows which characters are wide, but tells only by how it pads.
size_t columns_of(std::string_view cell) {
  return 2 * cell.size() - fmt::format("{:{}}", cell, cell.size()).size();
}

}  // namespace

Table::Table(std::vector<std::string> headings) {
  if (!headings.empty()) add(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = cell.empty() ? "-" : log::printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], columns_of(row[i]));
  }
  std::string lines;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i)
      lines += i + 1 == row.size() ? row[i] : fmt::format("{:{}}  ", row[i], widths[i]);
    lines += '\n';
  }
  return lines;
}

void Table::print() const {
  Progress::clear();
  std::fputs(text().c_str(), stdout);
}

}  // namespace millrace::cli::kit
