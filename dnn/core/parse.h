#pragma once

#include <cstddef>
#include <string_view>

#include "dnn/core/problem.h"
#include "dnn/core/registry.h"

namespace opsel::dnn {

inline constexpr std::size_t kMaxProblemText = 4 << 20;

// Reads "matmul a=bf16:128x768 b=bf16:768x3072:t:const activation=gelu", in any letter case and
// with any white space. Problem::text is the inverse.
Problem parse_problem(std::string_view text, const Registry& registry);

}  // namespace opsel::dnn
