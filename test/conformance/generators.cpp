#include "test/conformance/generators.h"

#include <map>

namespace opsel::test {

std::string random_matmul(std::string_view op, dnn::Random& random);

Generator generator_for(std::string_view op) {
  static const std::map<std::string_view, Generator> table = {
      {"matmul", random_matmul},
  };
  return table.contains(op) ? table.at(op) : nullptr;
}

}  // namespace opsel::test
