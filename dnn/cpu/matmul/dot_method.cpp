#include <algorithm>
#include <memory>

#include "dnn/cpu/matmul/dot_kernel.h"
#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/method.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// The rectangle whose sums wait for the epilogue.
constexpr std::int64_t kRows = 32;
constexpr std::int64_t kColumns = 128;

class DotMultiplier final : public Multiplier {
 public:
  DotMultiplier(const Work& work, Isa isa)
      : a_(work.product[kA]),
        b_(work.product[kB]),
        epilogue_(work.product, isa),
        kernel_(dot_kernel(isa, a_.dtype, b_.dtype)),
        sums_stride_(kColumns * size_of(epilogue_.sum)) {
    if (work.has_constant_weights) {
      b_offset_ = weights.emplace(work.product, isa).whole_columns_offset();
      b_.column_stride = work.product.stored_depth * size_of(b_.dtype);
    }
    scratch_bytes = (kRows + 1) * sums_stride_;
    column_step = 16;
    cost.per_term = 0.01;
    cost.per_a = 0.012 * static_cast<double>(size_of(a_.dtype));
    cost.per_b = 0.012 * static_cast<double>(size_of(b_.dtype));
    cost.per_output = 0.3;
  }

  void multiply(const Block& block, std::byte* scratch) const override {
    for (std::int64_t row = block.row, end = row + block.rows; row < end; row += kRows) {
      const std::int64_t rows = std::min(kRows, end - row);
      for (std::int64_t done = 0; done < block.columns; done += kColumns) {
        const std::int64_t column = block.column + done;
        const std::int64_t columns = std::min(kColumns, block.columns - done);
        kernel_({a_.at(block.origin[kA], row, 0), a_.row_stride,
                 b_.at(block.origin[kB] + b_offset_, 0, column), b_.column_stride, scratch,
                 sums_stride_, rows, columns, block.depth});
        epilogue_.apply(block, {scratch, sums_stride_, 0, row, rows, column, columns});
      }
    }
  }

 private:
  Strided a_;
  Strided b_;
  Epilogue epilogue_;
  DotKernel kernel_;
  std::int64_t sums_stride_;
  std::int64_t b_offset_ = 0;
};

std::int64_t shorter_side(const Work& work) {
  return std::min(work.typical_rows, work.product.columns);
}

class DotMethod final : public Method {
 public:
  Algorithm::Info info() const override {
    return {"dot", "1", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE};
  }

  Availability is_available(const Work& work) const override {
    const Product& product = work.product;
    const DType a = product[kA].dtype;
    if (!is_float(a) && !is_int8_product(a, product[kB].dtype)) return "it takes floats and int8";
    if (product[kA].column_stride != 1 ||
        (product[kB].row_stride != 1 && !work.has_constant_weights)) {
      return "a and b are not both contiguous along the depth";
    }
    if (is_f32_or_half(a) && product.depth > 65536) return "its sums would drift at this depth";
    if (product[kOut].column_stride != 1) return "the output's rows are not contiguous";
    if (work.has_constant_weights && product.columns > PackedWeights::kFewColumns)
      return "it reads packed weights only of a few columns";
    return shorter_side(work) <= kRows ? kAvailable : "it is for a few rows or columns";
  }

  // Each sum costs a reduction across a vector, which must be cheaper than transposing b.
  bool is_preferred(const Work& work) const override {
    const std::int64_t depth = work.product.depth;
    // A half type is widened again for each few rows.
    const std::int64_t most = work.product[kB].dtype == DType::kF32 ? 24 : 16;
    return depth >= 32 && shorter_side(work) <= std::min(depth / 16, most);
  }

  std::unique_ptr<const Multiplier> make(const Work& work, const Config& /*config*/,
                                         const Machine& machine) const override {
    return std::make_unique<DotMultiplier>(work, machine.isa);
  }
};

}  // namespace

const Method& dot_method() {
  static const DotMethod method;
  return method;
}

}  // namespace opsel::dnn::cpu
