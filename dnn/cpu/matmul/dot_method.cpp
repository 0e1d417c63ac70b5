#include <algorithm>
#include <cmath>
#include <memory>

#include "dnn/cpu/matmul/dot_kernel.h"
#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/forms.h"
#include "dnn/cpu/matmul/method.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// The rectangle whose sums wait for the epilogue.
constexpr std::int64_t kRows = 32;
constexpr std::int64_t kColumns = 128;
constexpr std::int64_t kRowsOfOneColumn = 512;
constexpr std::int64_t kShortRow = 8;

// The rows of a, or the columns of b. Unless they are contiguous, a few at a time are copied.
class Lines {
 public:
  // `matrix` has a row for each line.
  Lines(const Strided& matrix, std::int64_t depth, Isa isa)
      : matrix_(matrix),
        copy_(matrix.has_contiguous_rows() ? nullptr
                                           : copy_kernel(isa, matrix.dtype, matrix.dtype)),
        // An odd number of cache lines spreads them over the cache's sets.
        stride_(copy_ == nullptr ? matrix.row_stride
                                 : round_up(depth * size_of(matrix.dtype), 128) + 64) {}

  bool are_copied() const { return copy_ != nullptr; }
  std::int64_t stride() const { return stride_; }
  std::int64_t scratch_bytes(std::int64_t lines) const {
    return copy_ == nullptr ? 0 : lines * stride_;
  }
  const std::byte* load(std::byte* origin, std::int64_t first, std::int64_t lines,
                        const Block& block, std::byte* scratch) const {
    const std::byte* from = matrix_.at(origin, first, block.term);
    if (copy_ == nullptr) return from;
    copy_({from, matrix_.row_stride, matrix_.column_stride, scratch, stride_,
           size_of(matrix_.dtype), lines, block.depth});
    return scratch;
  }

 private:
  Strided matrix_;
  CopyKernel copy_;
  std::int64_t stride_;
};

class DotMultiplier final : public Multiplier {
 public:
  DotMultiplier(const Work& work, Isa isa)
      : a_(Strided(work.product[kA]), work.product.depth, isa),
        b_(Strided(work.unpanelled_b()).transposed(), work.product.depth, isa),
        epilogue_(work.product, isa),
        kernel_(dot_kernel(isa, work.product[kA].dtype, work.product[kB].dtype)),
        sums_stride_(kColumns * size_of(epilogue_.sum)),
        a_copy_((kRows + 1) * sums_stride_),
        b_copy_(a_copy_ + a_.scratch_bytes(std::min(kRows, work.product.rows))) {
    const Product& product = work.product;
    if (work.has_constant_weights) b_offset_ = weights.emplace(product, isa).whole_columns_offset();
    scratch_bytes = b_copy_ + b_.scratch_bytes(product.columns);
    column_step = 16;
    cost.per_term = 0.01;
    cost.per_a = 0.012 * static_cast<double>(size_of(product[kA].dtype));
    cost.per_b = 0.012 * static_cast<double>(size_of(product[kB].dtype));
    cost.per_output = 0.3;
  }

  void multiply(const Block& block, std::byte* scratch) const override {
    const std::byte* const b = b_.load(block.origin[kB] + b_offset_, block.column, block.columns,
                                       block, scratch + b_copy_);
    const std::int64_t height = block.columns == 1 && !a_.are_copied() ? kRowsOfOneColumn : kRows;
    for (std::int64_t row = block.row, end = row + block.rows; row < end; row += height) {
      const std::int64_t rows = std::min(height, end - row);
      const std::byte* const a = a_.load(block.origin[kA], row, rows, block, scratch + a_copy_);
      for (std::int64_t done = 0; done < block.columns; done += kColumns) {
        const std::int64_t columns = std::min(kColumns, block.columns - done);
        // Short rows of sums lie end to end, which fills the epilogue's vectors.
        const std::int64_t stride =
            columns < kShortRow ? columns * size_of(epilogue_.sum) : sums_stride_;
        kernel_({a, a_.stride(), b + done * b_.stride(), b_.stride(), scratch, stride, rows,
                 columns, block.depth});
        epilogue_.apply(block, {scratch, stride, 0, row, rows, block.column + done, columns});
      }
    }
  }

 private:
  Lines a_;
  Lines b_;
  Epilogue epilogue_;
  DotKernel kernel_;
  std::int64_t sums_stride_;
  std::int64_t a_copy_;  // Offsets in the scratch, after the sums.
  std::int64_t b_copy_;
  std::int64_t b_offset_ = 0;
};

// To make one vector of a copy: from a few lines, from many, and from rows of bytes.
constexpr double kStageCycles = 2.5;
constexpr double kTransposeCycles = 3.5;
constexpr double kInterleaveCycles = 10;
// Transposing so many vectors also waits for them, where dot products work meanwhile.
constexpr double kDistantVectors = 4096;
constexpr double kDistantTransposeCycles = 6;
// Tiles run several small products in one call.
constexpr double kCallCycles = 80;
// A chain of multiply-adds takes one this often.
constexpr double kLatencyCycles = 4;

const TileKernels& tiles_for(const Product& product, Isa isa) {
  return tile_kernels(isa, Forms::of(product[kA].dtype, product[kB].dtype, isa).repacked);
}

// Each sum costs a reduction across a vector, and lines that are not contiguous a transposition.
double dot_cycles(const Work& work, Isa isa) {
  const Product& product = work.product;
  const TileKernels& tiles = tiles_for(product, isa);
  const std::int64_t rows = work.typical_rows;
  const std::int64_t columns = product.columns;
  std::int64_t sums = round_up(rows, rows <= 2 ? 1 : 4) * round_up(columns, 4);
  if (columns < 4 && rows >= tiles.lanes) sums = rows * columns;
  // A step with masks costs as two.
  const std::int64_t step = tiles.lanes * tiles.group;
  const std::int64_t steps_taken =
      work.typical_depth / step + (work.typical_depth % step == 0 ? 0 : 2);
  const auto steps = static_cast<double>(steps_taken);
  const auto transposed = [&](bool is_contiguous, std::int64_t lines) {
    const std::int64_t vectors =
        ceil_div(lines, tiles.lanes) * round_up(work.typical_depth, tiles.lanes);
    return is_contiguous ? 0 : kStageCycles * static_cast<double>(vectors);
  };
  return std::max(static_cast<double>(sums) * (0.6 * steps + 1.5), kLatencyCycles * steps) +
         (work.count > 1 ? kCallCycles : 0) + transposed(product[kA].column_stride == 1, rows) +
         transposed(work.unpanelled_b().row_stride == 1, columns);
}

// What the packed method would take instead. Its columns cost as whole vectors.
double tile_cycles(const Work& work, Isa isa) {
  const Product& product = work.product;
  const TileKernels& tiles = tiles_for(product, isa);
  const auto vectors = static_cast<double>(ceil_div(product.columns, tiles.lanes));
  const auto steps = static_cast<double>(ceil_div(work.typical_depth, tiles.group));
  const double sums = static_cast<double>(work.typical_rows) * vectors;
  double copying = 0;
  if (!work.has_constant_weights && product[kB].column_stride != 1) {
    const double moved = vectors * std::max(steps, 8.0);
    const bool waits = moved > kDistantVectors && work.typical_rows <= kRows / 2;
    copying = moved * (waits ? kDistantTransposeCycles : kTransposeCycles);
  } else if (!work.has_constant_weights && tiles.group == 4) {
    copying = kInterleaveCycles * std::ceil(vectors / 4) * steps;
  }
  return std::max(0.5 * sums, kLatencyCycles * std::max(1.0, vectors / 4)) * steps + sums + copying;
}

class DotMethod final : public Method {
 public:
  Algorithm::Info info() const override {
    return {"dot", "2", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE};
  }

  Availability is_available(const Work& work, const Machine& /*machine*/) const override {
    const Product& product = work.product;
    const DType a = product[kA].dtype;
    if (!is_float(a) && !is_int8_product(a, product[kB].dtype)) return "it takes floats and int8";
    if (size_of(a) < size_of(product[kB].dtype)) return "it widens b, but not a";
    if ((product[kA].column_stride != 1 && work.typical_rows > kRows) ||
        (work.unpanelled_b().row_stride != 1 && product.columns > kRows)) {
      return "it would have to transpose many rows or columns";
    }
    if (product[kOut].column_stride != 1) return "the output's rows are not contiguous";
    if (work.has_constant_weights && product.columns > PackedWeights::kFewColumns)
      return "it reads packed weights only of a few columns";
    const std::int64_t shorter_side = std::min(work.typical_rows, product.columns);
    return shorter_side <= kRows ? kAvailable : "it is for a few rows or columns";
  }

  bool is_preferred(const Work& work, const Machine& machine) const override {
    return dot_cycles(work, machine.isa) < tile_cycles(work, machine.isa);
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
