#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/scan/scan_kernels.h"
#include "dnn/cpu/scan/scanner.h"

namespace opsel::dnn::cpu {

// The base of the algorithms that give each thread whole lines: a subclass picks the kernels.
class LineScanAlgorithm : public Algorithm {
 public:
  LineScanAlgorithm(std::string_view name, Traits traits) : Algorithm({name, "2", traits}) {}

  std::vector<Config> configs(const Problem& problem, const Machine& machine) const final;
  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const final;

 protected:
  virtual FoldKernels kernels(const Scan& scan, Isa isa) const = 0;
  virtual Direction direction(const Scan& scan) const = 0;
};

Availability vector_availability(const Scan& scan, Isa isa);

// Whether the lines are so short that transposing them, to give each a lane, beats a tree in each.
bool is_better_transposed(const Problem& problem);

// With more lines, sharing them out is better, and the carries would need a large workspace.
inline constexpr std::int64_t kMostLinesToCut = 4096;

// Whether threads do better to share the lines than to cut each of them, in two passes.
bool has_enough_lines(const Problem& problem, const Machine& machine);

}  // namespace opsel::dnn::cpu
