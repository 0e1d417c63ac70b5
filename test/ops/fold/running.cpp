#include "test/ops/fold/running.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <utility>

#include "src/executable.h"
#include "src/heuristic.h"
#include "test/conformance/guarded_memory.h"

namespace opsel::test {

Reals with_pattern_at(const std::vector<std::int64_t>& places, std::int64_t length, double filler,
                      const Reals& pattern) {
  Reals lines;
  for (const std::int64_t place : places) {
    lines.insert(lines.end(), length, filler);
    std::ranges::copy(pattern, lines.end() - length + place);
  }
  return lines;
}

bool is_on_cpu() { return contexts().size() > 1; }

void run(runtime::Context& context, const dnn::Problem& problem, runtime::Planned planned,
         const std::vector<void*>& data) {
  const runtime::Executable executable(context, problem, problem.canonical(), std::move(planned));
  std::vector<opsel_argument> arguments;
  for (void* pointer : data) arguments.emplace_back().data = pointer;
  const GuardedMemory workspace(executable.workspace(), /*guard_at_end=*/true);
  executable.execute(arguments, workspace.data(), executable.workspace(), nullptr);
}

void for_each_native_algorithm(
    std::string_view text, const std::vector<void*>& data,
    const std::function<void(const std::string&, const std::function<void()>&)>& visit) {
  if (!is_on_cpu()) return;
  runtime::Context& context = *contexts()[1];
  const dnn::Problem problem = parse(text);
  std::set<std::string> ran;
  for (runtime::Planned& planned :
       runtime::plan_all(context, problem.canonical(), {OPSEL_STRATEGY_HEURISTIC})) {
    const std::string name = planned.choice.algorithm;
    if (!planned.refusal.empty() || (planned.traits & OPSEL_NAIVE) != 0 ||
        !planned.choice.children.empty() || !ran.insert(name).second) {
      continue;
    }
    visit(name, [&] { run(context, problem, std::move(planned), data); });
  }
  EXPECT_FALSE(ran.empty()) << text;
}

}  // namespace opsel::test
