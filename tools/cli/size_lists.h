#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opsel::cli {

// The problems that a line with lists of sizes in brackets stands for: every combination.
//   [1,8,24]      those sizes
//   [1..100]      both ends and the powers of two between, which is one size for each bucket
//   [t=1..100]    the same with a name, which [t] elsewhere on the line repeats
// Throws BadInput.
std::vector<std::string> expand_size_lists(std::string_view line);

}  // namespace opsel::cli
