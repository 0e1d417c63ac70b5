#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "dnn/core/random.h"

namespace opsel::test {

// Draws the text of a valid problem for the named operator. Plain layouts will do.
using Generator = std::string (*)(std::string_view op, dnn::Random& random);

// A constant of this type, beside a generator, says which operators it is for. `large` are further
// problems, for algorithms that no random one gives a task for each of kManyThreads.
struct Generates {
  Generates(Generator generator, std::initializer_list<std::string_view> operators,
            std::initializer_list<std::string_view> large = {});
};

// Null for an operator that has none.
Generator generator_for(std::string_view op);
std::span<const std::string_view> large_problems_for(std::string_view op);

}  // namespace opsel::test
