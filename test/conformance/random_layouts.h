// The variety that every operator's random problems get.
#pragma once

#include <cstdint>

#include "dnn/core/operator.h"

namespace opsel::test {

// Mostly small, often next to a multiple of a vector's length, and now and then 0 or 1.
std::int64_t random_size(dnn::Random& random, std::int64_t largest);

// The same problem, with some operands padded, permuted, reversed, broadcast or constant.
dnn::Problem with_random_layouts(const dnn::Problem& problem, dnn::Random& random, bool in_place);

// Puts a few NaNs, infinities and zeros among the floating inputs.
void sprinkle_special_values(const dnn::Problem& problem, dnn::Data data, dnn::Random& random);

}  // namespace opsel::test
