// Vectors along each line. Lines that are not contiguous are gathered first, so that the order of
// operations follows the line's length alone.
#include "dnn/cpu/reduce/reduce_plan.h"

namespace opsel::dnn::cpu {
namespace {

class RowReduce final : public ReduceAlgorithm {
 public:
  RowReduce() : ReduceAlgorithm("rows", kReproducible) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    return vector_availability(Reduction(problem), machine.isa);
  }

  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    constexpr std::int64_t kShortRun = 16;
    const Reduction reduction(problem);
    const Layout line = line_as_read(reduction, *vector_kernels(reduction, machine.isa));
    // Lines of a few elements leave vectors nearly empty, and are better transposed.
    const std::int64_t few = reduction.fold == Fold::kLogSumExp ? 64 : 4;
    if (reduction.length() <= few && reduction.count() >= 16) return false;
    return natural_direction(reduction.lines, line.strides[-1]) == Direction::kAlong &&
           (line.rank() == 1 || line.shape[-1] < kShortRun || line.strides[-1] != 1);
  }

 private:
  ReduceMethod method(const Reduction& reduction, Isa isa) const override {
    return {*vector_kernels(reduction, isa), Direction::kAlong, parts_along(reduction),
            Folder::Runs::kGathered};
  }
};

}  // namespace

const Algorithm& row_reduce() {
  static const RowReduce algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
