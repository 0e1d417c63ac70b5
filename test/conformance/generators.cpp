#include "test/conformance/generators.h"

#include <map>
#include <vector>

namespace opsel::test {
namespace {

struct Problems {
  Generator generator = nullptr;
  std::vector<std::string_view> large;
};

Problems& problems_for(std::string_view op) {
  static std::map<std::string, Problems> by_operator;
  return by_operator[std::string(op)];
}

}  // namespace

Generates::Generates(Generator generator, std::initializer_list<std::string_view> operators,
                     std::initializer_list<std::string_view> large) {
  for (const std::string_view op : operators) problems_for(op).generator = generator;
  for (const std::string_view text : large) {
    problems_for(text.substr(0, text.find(' '))).large.push_back(text);
  }
}

Generator generator_for(std::string_view op) { return problems_for(op).generator; }

std::span<const std::string_view> large_problems_for(std::string_view op) {
  return problems_for(op).large;
}

}  // namespace opsel::test
