#pragma once

#include <string>
#include <string_view>

#include "dnn/core/random.h"

namespace opsel::test {

// Draws the text of a valid problem for the named operator. Plain layouts will do.
using Generator = std::string (*)(std::string_view op, dnn::Random& random);

// Null for an operator that has none.
Generator generator_for(std::string_view op);

}  // namespace opsel::test
