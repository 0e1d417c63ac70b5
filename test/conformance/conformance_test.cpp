// Seeded random problems for every operator in the registry. OPSEL_TEST_SEED and
// OPSEL_TEST_PROBLEMS draw other or more problems.
#include <gtest/gtest.h>

#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/cpu_device.h"
#include "src/chooser.h"
#include "test/conformance/generators.h"
#include "test/conformance/harness.h"
#include "test/conformance/random_layouts.h"

namespace opsel::test {
namespace {

std::int64_t setting(const char* variable, std::int64_t fallback) {
  const char* text = std::getenv(variable);
  return text == nullptr ? fallback : dnn::parse_integer(text, variable);
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& row : dnn::cpu::registry().rows()) names.emplace_back(row.op->name());
  return names;
}

void expect_stable_text(const dnn::Problem& problem) {
  const dnn::Problem again = parse(problem.text(/*with_samples=*/true));
  ASSERT_EQ(again.size(), problem.size());
  for (int i = 0; i < problem.size(); ++i) {
    EXPECT_TRUE(again.operands[i].layout == problem.operands[i].layout) << problem.text();
  }
  EXPECT_TRUE(again.attributes == problem.attributes) << problem.text();
  const std::string key = problem.canonical().text();
  EXPECT_EQ(parse(key).canonical().text(), key) << "from " << problem.text();
}

// No size, stride, type or policy may leave the heuristic with only the reference.
void expect_fast_picks(const dnn::Problem& problem) {
  if (problem.is_empty() || problem.op->operations(problem) < 100) return;
  for (const dnn::Traits required : {dnn::Traits{0}, dnn::kReproducible}) {
    const runtime::Planned pick =
        runtime::choose_untuned(*contexts().front(), problem.canonical(), {.required = required});
    EXPECT_EQ(pick.traits & OPSEL_NAIVE, 0) << problem.text() << " with traits " << required;
  }
}

class Conformance : public testing::TestWithParam<std::string> {};

TEST_P(Conformance, EveryAlgorithmMatchesTheReference) {
  const Generator generate = generator_for(GetParam());
  ASSERT_NE(generate, nullptr) << "add a row to generators.cpp";
  std::set<std::string> ran;
  const std::int64_t seed = setting("OPSEL_TEST_SEED", 1);
  for (std::int64_t i = 0; i < setting("OPSEL_TEST_PROBLEMS", 250) && !HasFailure(); ++i) {
    dnn::Random random(dnn::Random(seed << 32 | i).bits());
    Scenario scenario{.seed = random.bits(), .in_place = random.one_in(4)};
    if (random.one_in(4)) {
      scenario.prepare = [&](const dnn::Problem& problem, dnn::Data data) {
        sprinkle_special_values(problem, data, random);
      };
    }
    const dnn::Problem problem =
        with_random_layouts(parse(generate(GetParam(), random)), random, scenario.in_place);
    expect_stable_text(problem);
    expect_fast_picks(problem);
    ran.merge(check_everywhere(problem, scenario));
  }
  // The generators are sized to reach each of the CPU's algorithms.
  if (HasFailure() || contexts().front()->device().accelerator() != nullptr) return;
  const dnn::Registry& registry = contexts().front()->device().registry();
  for (const dnn::Algorithm* algorithm : registry.algorithms(registry.find_operator(GetParam()))) {
    EXPECT_TRUE(ran.contains(std::string(algorithm->name()))) << algorithm->name() << " never ran";
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, Conformance, testing::ValuesIn(operator_names()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace opsel::test
