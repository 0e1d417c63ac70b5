#include "dnn/cpu/copy_plan.h"

#include <algorithm>
#include <array>
#include <memory>

#include "dnn/cpu/copy_kernel.h"

namespace opsel::dnn::cpu {
namespace {

constexpr std::int64_t kBlockElements = 16384;
// A smaller matrix costs more to start than to copy, so a longer dimension gives the rows.
constexpr std::int64_t kLeastMatrixElements = 48;
constexpr double kNanosecondsPerElement = 0.05;

// A batch of matrices whose columns follow the target's memory, cut into blocks.
class CopyPlan final : public Plan {
 public:
  CopyPlan(const Machine& machine, const Layout& from, const Layout& to)
      : from_{from.dtype, {}, {}},
        to_{to.dtype, {}, {}},
        kernel_(copy_kernel(machine.isa, from.dtype, to.dtype)),
        threads_(machine.threads_for(kNanosecondsPerElement * static_cast<double>(to.elements()))) {
    for (const std::int64_t index : to.memory_order()) {
      const auto dim = static_cast<int>(index);
      from_.insert(from_.rank(), to.shape[dim], from.strides[dim]);
      to_.insert(to_.rank(), to.shape[dim], to.strides[dim]);
    }
    merge_dimensions(std::array{&from_, &to_}, 0, to_.rank());
    columns_ = take_dimension(to_.rank() - 1);
    // Where the source is contiguous along another dimension, the kernel can transpose.
    const auto* const contiguous = std::ranges::find(from_.strides, 1);
    bool transposes = contiguous != from_.strides.end();
    int rows = transposes ? static_cast<int>(contiguous - from_.strides.begin()) : to_.rank() - 1;
    if (rows >= 0 && to_.shape[rows] * columns_.size < kLeastMatrixElements) {
      rows = static_cast<int>(std::ranges::max_element(to_.shape) - to_.shape.begin());
      transposes = from_.strides[rows] == 1;
    }
    rows_ = take_dimension(rows);
    block_columns_ = std::clamp<std::int64_t>(columns_.size, 1, transposes ? 128 : kBlockElements);
    block_rows_ = kBlockElements / block_columns_;
  }

  void exec(const Call& call) const override {
    const std::int64_t across = ceil_div(columns_.size, block_columns_);
    const std::int64_t down = ceil_div(rows_.size, block_rows_);
    const auto copy_blocks = [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
      for (std::int64_t block = begin; block < end; ++block) {
        const std::int64_t matrix = block / across / down;
        const std::int64_t row = block / across % down * block_rows_;
        const std::int64_t column = block % across * block_columns_;
        kernel_({call.operand(0) + from_.offset_of(matrix) * size_of(from_.dtype) +
                     row * rows_.from_stride + column * columns_.from_stride,
                 rows_.from_stride, columns_.from_stride,
                 call.operand(1) + to_.offset_of(matrix) * size_of(to_.dtype) +
                     row * rows_.to_stride + column * columns_.to_stride,
                 rows_.to_stride, columns_.to_stride, std::min(block_rows_, rows_.size - row),
                 std::min(block_columns_, columns_.size - column)});
      }
    };
    parallel_ranges(call.executor, threads_, to_.elements() * down * across, copy_blocks);
  }

 private:
  struct Dimension {
    std::int64_t size = 1;
    std::int64_t from_stride = 0;  // In bytes.
    std::int64_t to_stride = 0;
  };

  Dimension take_dimension(int dim) {
    if (dim < 0) return {};
    const Dimension taken{to_.shape[dim], from_.strides[dim] * size_of(from_.dtype),
                          to_.strides[dim] * size_of(to_.dtype)};
    from_.erase(dim);
    to_.erase(dim);
    return taken;
  }

  Layout from_;
  Layout to_;
  CopyKernel kernel_;
  int threads_;
  Dimension rows_;
  Dimension columns_;
  std::int64_t block_rows_;
  std::int64_t block_columns_;
};

}  // namespace

PlanPtr plan_copy(const Machine& machine, const Layout& from, const Layout& to) {
  return std::make_unique<CopyPlan>(machine, from, to);
}

}  // namespace opsel::dnn::cpu
