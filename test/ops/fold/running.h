// What the tests of scans and reductions need beyond the conformance harness.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "src/planned.h"
#include "test/conformance/harness.h"

namespace opsel::test {

using Reals = std::vector<double>;

// Lines of `length` elements of `filler`, one after another, with `pattern` at each place in turn.
Reals with_pattern_at(const std::vector<std::int64_t>& places, std::int64_t length, double filler,
                      const Reals& pattern);

// Whether contexts() are the CPU's. What follows passes host memory, and needs them.
bool is_on_cpu();

// Runs a plan of the problem's canonical form on the caller's own memory.
void run(runtime::Context& context, const dnn::Problem& problem, runtime::Planned planned,
         const std::vector<void*>& data);

// For problems too large for the harness. Calls visit(name, execute) for each algorithm but the
// reference and the adapters, in its first configuration on three threads.
void for_each_native_algorithm(
    std::string_view problem, const std::vector<void*>& data,
    const std::function<void(const std::string&, const std::function<void()>&)>& visit);

}  // namespace opsel::test
