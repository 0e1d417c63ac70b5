// Seeded random problems for every operator in the registry. OPSEL_TEST_SEED and
// OPSEL_TEST_PROBLEMS draw other or more problems.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "dnn/adapters/staging.h"
#include "dnn/core/algorithm.h"
#include "dnn/cpu/cpu_device.h"
#include "dnn/cpu/reference.h"
#include "src/chooser.h"
#include "test/conformance/generators.h"
#include "test/conformance/harness.h"
#include "test/conformance/random_layouts.h"

namespace opsel::test {
namespace {

constexpr std::int64_t kUsualSeed = 1;
constexpr std::int64_t kUsualCount = 250;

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

// One that was written for its operator: neither an adapter nor the reference.
bool is_kernel(const dnn::Algorithm* algorithm) {
  return dynamic_cast<const dnn::StagingAlgorithm*>(algorithm) == nullptr &&
         algorithm != &dnn::cpu::reference();
}

bool is_offered(const dnn::Algorithm& algorithm, const dnn::Problem& problem) {
  return !problem.is_empty() &&
         algorithm.is_available(problem.canonical(), contexts().front()->device().machine())
             .empty();
}

TEST_P(Conformance, EveryAlgorithmMatchesTheReference) {
  const Generator generate = generator_for(GetParam());
  ASSERT_NE(generate, nullptr) << "add a generator of random problems under test/ops/";
  const dnn::Device& device = contexts().front()->device();
  const auto algorithms = device.registry().algorithms(device.registry().find_operator(GetParam()));
  if (algorithms.empty()) GTEST_SKIP() << "the device lacks this operator";
  std::set<const dnn::Algorithm*> owed;
  std::map<std::string, int> ran;  // With the widest split of each.
  const std::int64_t seed = setting("OPSEL_TEST_SEED", kUsualSeed);
  const std::int64_t count = setting("OPSEL_TEST_PROBLEMS", kUsualCount);
  const bool is_usual_draw = seed == kUsualSeed && count >= kUsualCount;
  const bool runs_every_isa = std::getenv("OPSEL_TEST_ISA") == nullptr;
  for (std::int64_t i = 0; i < count && !HasFailure(); ++i) {
    dnn::Random random(dnn::Random(seed << 32 | i).bits());
    Scenario scenario{.seed = random.bits(), .in_place = random.one_in(4), .widest_splits = &ran};
    if (random.one_in(4)) {
      scenario.prepare = [&](const dnn::Problem& problem, dnn::Data data) {
        sprinkle_special_values(problem, data, random);
      };
    }
    const dnn::Problem problem =
        with_random_layouts(parse(generate(GetParam(), random)), random, scenario.in_place);
    expect_stable_text(problem);
    if (std::ranges::any_of(algorithms, is_kernel)) expect_fast_picks(problem);
    check_everywhere(problem, scenario);
    for (const dnn::Algorithm* algorithm : algorithms) {
      if ((runs_every_isa && is_kernel(algorithm)) || is_offered(*algorithm, problem))
        owed.insert(algorithm);
    }
  }
  // The generators are sized to reach each of the CPU's algorithms, and to fill all the threads.
  if (HasFailure() || device.accelerator() != nullptr) return;
  for (const std::string_view text : large_problems_for(GetParam())) {
    check_everywhere(parse(text), {.widest_splits = &ran});
  }
  for (const dnn::Algorithm* algorithm : owed) {
    const std::string name(algorithm->name());
    ASSERT_TRUE(ran.contains(name)) << name << " never ran";
    if (!is_kernel(algorithm) || !is_usual_draw) continue;
    EXPECT_GE(ran[name], kManyThreads)
        << name << " never had a task for every thread: add a large problem beside the generator";
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, Conformance, testing::ValuesIn(operator_names()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace opsel::test
