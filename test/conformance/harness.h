// Runs one problem on every algorithm, configuration and instruction set, at several thread counts.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "dnn/core/problem.h"
#include "dnn/core/random.h"
#include "src/context.h"

namespace opsel::test {

dnn::Problem parse(std::string_view text);

inline constexpr int kManyThreads = 64;

// For each instruction set (or OPSEL_TEST_ISA alone): one thread; three that assume a tiny cache;
// and kManyThreads whose tasks run one by one in reverse. Even tiny work is split. With
// OPSEL_TEST_DEVICE it is that device alone, and without that device every test is skipped.
const std::vector<std::unique_ptr<runtime::Context>>& contexts();

struct Scenario {
  std::uint64_t seed = 1;
  bool in_place = false;  // The output is the input that may be it, if their layouts are equal.
  // Changes the random inputs before they are made read-only.
  std::function<void(const dnn::Problem&, dnn::Data)> prepare = {};
  // Further checks on each result. It returns what is wrong, or nothing.
  std::function<std::string(const dnn::Problem&, dnn::Data)> inspect = {};
  // On an accelerator: the name of an input that stays in host memory.
  std::string on_host = {};
  // If set, it keeps for each algorithm the most tasks that the serial executor was given at once.
  std::map<std::string, int>* widest_splits = nullptr;
};

// Each result must match the reference and leave the gaps alone, with poisoned outputs and
// workspace, and guard pages. Deterministic algorithms must repeat their bits in every
// configuration and at every thread count. Returns the names of the algorithms that ran.
std::set<std::string> check_everywhere(const dnn::Problem& problem, const Scenario& scenario = {});

// Values by operand name, in row-major order. A short list repeats to fill its operand.
using Values = std::map<std::string, std::vector<double>>;

// Also holds the outputs to stated values, which tests the reference too. Inputs that are not
// stated are random. `tolerance` is relative, and absolute below 1.
void expect_everywhere(std::string_view problem, const Values& inputs, const Values& outputs,
                       double tolerance = 0);

// The message with which this text is refused, or "accepted".
std::string refusal_of(std::string_view problem);

}  // namespace opsel::test
