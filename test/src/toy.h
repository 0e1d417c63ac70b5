// An operator and algorithms that exist only here, and whose speed and faults a test decides.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "src/executable.h"

namespace opsel::test {

struct ToyAlgorithm {
  enum class Fault : std::uint8_t { kNone, kWrongValues, kSkipsOneElement };

  const char* name;
  // One configuration for each, as "delay=N": the microseconds that a call wastes.
  std::vector<int> delays = {0};
  const char* revision = "1";
  dnn::Traits traits = 0;
  std::int64_t workspace = 0;
  const char* format = "plain";
  std::int64_t max_size = INT64_MAX;
  Fault fault = Fault::kNone;
  // It alone takes flag=true, and hands the problem without the flag to a child.
  bool is_adapter = false;
};

// So long that no noise can hide it.
inline constexpr int kSlow = 1000;

// A one-threaded context whose only operator is "toy x=f32:N w=f32:N": out = x * w.
class ToyRuntime {
 public:
  explicit ToyRuntime(const std::vector<ToyAlgorithm>& algorithms,
                      opsel_context_options options = {});

  runtime::Context& context() { return *context_; }
  dnn::Problem problem(std::int64_t size, std::string_view more = "") const;
  runtime::Executable plan(std::int64_t size, const opsel_policy& policy = {},
                           std::string_view more = "");
  // Runs the plan too, and throws if its result is wrong.
  std::string choice(std::int64_t size, const opsel_policy& policy = {},
                     std::string_view more = "");
  // Hits, borrowed, misses, stale and profiled.
  std::vector<std::uint64_t> counters();

  std::atomic<int> calls = 0;  // Of any toy algorithm.
  std::string log;

 private:
  std::vector<std::unique_ptr<dnn::Algorithm>> algorithms_;
  std::unique_ptr<dnn::Registry> registry_;
  std::unique_ptr<runtime::Context> context_;
};

// Throws if the result is wrong.
void run_toy(const runtime::Executable& plan);

inline opsel_policy with_strategy(opsel_strategy strategy) {
  opsel_policy policy{};
  policy.strategy = strategy;
  return policy;
}
inline const opsel_policy kProfile = with_strategy(OPSEL_STRATEGY_PROFILE);

inline opsel_context_options with_cache(const char* path) {
  opsel_context_options options{};
  options.cache = path;
  return options;
}

}  // namespace opsel::test
