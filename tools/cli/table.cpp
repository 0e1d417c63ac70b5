#include "tools/cli/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

namespace opsel::cli {

Table::Table(std::initializer_list<std::string_view> headings) : rows_(1) {
  for (const std::string_view heading : headings) {
    aligned_right_.push_back(heading.starts_with('>'));
    rows_.front().emplace_back(heading.substr(aligned_right_.back() ? 1 : 0));
  }
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(std::move(cell));
  rows_.push_back(std::move(cells));
}

void Table::print() const {
  if (rows_.size() == 1) return;
  std::vector<std::size_t> widths(aligned_right_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += (aligned_right_[i] ? padding + row[i] : row[i] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    if (!line.empty()) fmt::println("{}", line);
  }
}

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return text;
}

std::string abridged(std::string_view problem) {
  constexpr std::size_t kLongestWord = 64;
  constexpr std::size_t kLongestProblem = 200;
  const auto cut = [](std::string_view text, std::size_t limit) {
    if (text.size() <= limit) return std::string(text);
    return fmt::format("{}...{}", text.substr(0, limit * 3 / 4),
                       text.substr(text.size() - limit / 8));
  };
  std::string result;
  while (!problem.empty()) {
    const std::size_t length = std::min(problem.find(' '), problem.size() - 1) + 1;
    result += cut(problem.substr(0, length), kLongestWord);
    problem.remove_prefix(length);
  }
  return cut(result, kLongestProblem);
}

}  // namespace opsel::cli
