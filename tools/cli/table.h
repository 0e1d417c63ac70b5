#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace opsel::cli {

// Text in aligned columns, on standard output.
class Table {
 public:
  // A heading that starts with '>' is aligned right. If all are empty, none is printed.
  Table(std::initializer_list<std::string_view> headings);

  void add(std::vector<std::string> cells);
  // Prints nothing without rows.
  void print() const;

 private:
  std::vector<bool> aligned_right_;
  std::vector<std::vector<std::string>> rows_;  // The headings first.
};

// Text from a file as it is safe to show on a terminal: without control characters.
std::string printable(std::string text);
// A problem without the middle of any very long word, such as a list of sample values.
std::string abridged(std::string_view problem);

}  // namespace opsel::cli
