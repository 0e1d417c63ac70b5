// How many threads a scan or a reduction deserves.
#pragma once

#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/fold/kernels.h"

namespace opsel::dnn::cpu {

// On one thread.
inline double estimated_nanoseconds(const Problem& problem, const FoldKernels& kernels) {
  constexpr double kBytesPerNanosecond = 150;
  return problem.op->operations(problem) * kernels.nanoseconds +
         problem.bytes() / kBytesPerNanosecond;
}

// The thread counts worth trying, the likeliest first.
inline std::vector<Config> thread_configs(const Problem& problem, const FoldKernels& kernels,
                                          const Machine& machine) {
  const double nanoseconds = estimated_nanoseconds(problem, kernels);
  std::vector<Config> configs;
  for (const double factor : {1.0, 0.25, 4.0}) {
    add_distinct(configs, {{"threads", machine.threads_for(nanoseconds * factor)}});
  }
  return configs;
}

}  // namespace opsel::dnn::cpu
