#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/fold/folder.h"
#include "dnn/ops/reduce/reduce.h"

namespace opsel::dnn::cpu {

// How a reduction's lines are folded. None of it may follow the thread count, which keeps every
// algorithm deterministic.
struct ReduceMethod {
  FoldKernels kernels;
  Direction direction;
  // Each line is cut into so many parts, which different threads may fold.
  std::int64_t parts = 1;
  Folder::Runs runs = Folder::Runs::kInPlace;
};

// The base of the CPU's reductions: a subclass picks the method.
class ReduceAlgorithm : public Algorithm {
 public:
  ReduceAlgorithm(std::string_view name, Traits traits) : Algorithm({name, "4", traits}) {}

  std::vector<Config> configs(const Problem& problem, const Machine& machine) const final;
  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const final;

 protected:
  virtual ReduceMethod method(const Reduction& reduction, Isa isa) const = 0;
};

FoldKernels kernels_for(const Reduction& reduction, Isa isa);

// The reduced dimensions in the order in which these kernels read them.
Layout line_as_read(const Reduction& reduction, const FoldKernels& kernels);

// Where vectors are best filled, even if that takes a transposition.
Direction best_direction(const Reduction& reduction, Isa isa);

// Parts for lines that are read along. They follow the length alone, and so not the batch.
std::int64_t parts_along(const Reduction& reduction);

}  // namespace opsel::dnn::cpu
