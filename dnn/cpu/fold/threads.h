// How many threads a scan or a reduction deserves.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/fold/kernels.h"

namespace opsel::dnn::cpu {

// On one thread.
inline double estimated_nanoseconds(const Problem& problem, const FoldKernels& kernels) {
  constexpr double kBytesPerNanosecond = 150;
  constexpr double kConversion = 0.05;
  constexpr double kFinishing = 0.3;
  const bool converts = problem.layout(kFoldX).dtype != kernels.type;
  const double elements = problem.op->operations(problem);
  const auto results = static_cast<double>(problem.layout(kFoldOut).elements());
  return elements * (kernels.nanoseconds + (converts ? kConversion : 0)) +
         (results < elements ? results * kFinishing : 0) + problem.bytes() / kBytesPerNanosecond;
}

// The thread counts worth trying, the likeliest first: no more than the work has good `shares`.
inline std::vector<Config> thread_configs(const Problem& problem, const FoldKernels& kernels,
                                          const Machine& machine, std::int64_t shares) {
  const double nanoseconds = estimated_nanoseconds(problem, kernels);
  std::vector<Config> configs = {
      {{"threads", std::min<std::int64_t>(machine.threads_for(nanoseconds), shares)}}};
  for (const double factor : {1.0, 0.25, 4.0}) {
    add_distinct(configs, {{"threads", machine.threads_for(nanoseconds * factor)}});
  }
  return configs;
}

}  // namespace opsel::dnn::cpu
