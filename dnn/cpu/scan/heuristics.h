// Which way of scanning suits a problem.
#pragma once

#include <cstdint>

#include "dnn/core/device.h"
#include "dnn/cpu/fold/kernels.h"
#include "dnn/ops/scan/scan.h"

namespace opsel::dnn::cpu {

// Where vectors are best filled, even if that takes a transposition.
Direction best_direction(const Scan& scan, Isa isa);

// How many neighbours one thread should take together, since their elements are interleaved.
std::int64_t inseparable_lines(const Scan& scan, Isa isa);

// Among how many threads the lines can be shared with profit.
std::int64_t shares_of_lines(const Problem& problem, const FoldKernels& kernels, Isa isa);

// With more lines, sharing them out is better, and the carries would need a large workspace.
inline constexpr std::int64_t kMostLinesToCut = 4096;

// Whether threads do better to share the lines than to cut some of them, in two passes.
bool has_enough_lines(const Problem& problem, const Machine& machine);

}  // namespace opsel::dnn::cpu
