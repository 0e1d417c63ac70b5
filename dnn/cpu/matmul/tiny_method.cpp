#include <algorithm>
#include <array>
#include <memory>

#include "dnn/cpu/matmul/copy_each.h"
#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/method.h"
#include "dnn/cpu/matmul/tiny_kernel.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// The most elements of a, of b and of the sums that are staged at once.
constexpr std::int64_t kStaged = 2048;
constexpr std::int64_t kFewestTallRows = 256;
constexpr std::int64_t kFewestRows = 4;
constexpr std::int64_t kSize = sizeof(float);

// Copies matrices as dense f32, each the way round that it lies.
class Stager {
 public:
  Stager(const Product::Matrix& matrix, Isa isa)
      : is_transposed_(matrix.row_stride == 1 && matrix.column_stride != 1),
        lines_(is_transposed_ ? Strided(matrix).transposed() : Strided(matrix)),
        copy_(copy_kernel(isa, matrix.dtype, DType::kF32)) {}

  TinyRun::Matrices stage(const std::byte* from, std::int64_t next, std::int64_t count,
                          std::int64_t rows, std::int64_t columns, float* to) const {
    const std::int64_t length = is_transposed_ ? rows : columns;
    const TinyRun::Matrices staged{to, is_transposed_ ? 1 : length, is_transposed_ ? length : 1,
                                   next == 0 ? 0 : rows * columns};
    copy_each(copy_,
              {from, lines_.row_stride, lines_.column_stride, reinterpret_cast<std::byte*>(to),
               length * kSize, kSize, is_transposed_ ? columns : rows, length},
              next, next == 0 ? 1 : count);
    return staged;
  }

 private:
  bool is_transposed_;
  Strided lines_;
  CopyKernel copy_;
};

class TinyMultiplier final : public Multiplier {
 public:
  TinyMultiplier(const Work& work, Isa isa)
      : a_(work.product[kA]),
        a_stager_(work.product[kA], isa),
        b_stager_(work.unpanelled_b(), isa),
        epilogue_(work.product, isa),
        kernel_(tiny_kernel(isa, work.product.depth, work.product.columns)),
        round_(copy_kernel(isa, DType::kF32, epilogue_.out.dtype)),
        rows_(kStaged / std::max(work.product.depth, work.product.columns)),
        matrix_bytes_(work.product.rows * work.product.columns * size_of(epilogue_.out.dtype)),
        has_dense_rows_(work.product.rows == 1 ||
                        work.product[kOut].row_stride == work.product.columns),
        is_batched_(work.count > 1) {
    const Product& product = work.product;
    if (work.has_constant_weights) b_offset_ = weights.emplace(product, isa).whole_columns_offset();
    scratch_bytes = (3 * kStaged + kTinyOverread + kMaxTileLanes) * kSize;
    column_step = product.columns;
    most_products = std::max<std::int64_t>(
        std::min(rows_ / product.rows, kStaged / (product.depth * product.columns)), 1);
    cost.per_block = 3;
    cost.per_a = 0.25;
  }

  void multiply(const Block& block, std::byte* scratch) const override {
    auto* const staged_a = reinterpret_cast<float*>(scratch);
    float* const staged_b = staged_a + kStaged;
    float* const sums = staged_b + kStaged + kTinyOverread;
    const Strided& out = epilogue_.out;
    // The same however the work is cut, since the epilogue would drop the sign of a zero.
    const bool is_dense = has_dense_rows_ && (!is_batched_ || block.next[kOut] == matrix_bytes_);
    const bool finishes = is_dense && epilogue_.is_affine &&
                          (block.count == 1 || !epilogue_.bias.is_read || block.next[kBias] == 0);
    std::array<float, kMaxTileLanes> added;
    TinyRun run{block.count, 0, block.columns, {}, {}, sums};
    if (finishes && !epilogue_.only_rounds) {
      epilogue_.make_added(block, 0, block.columns, reinterpret_cast<std::byte*>(added.data()));
      run.added = added.data();
      run.alpha = static_cast<float>(epilogue_.alpha);
    }
    run.b = b_stager_.stage(block.origin[kB] + b_offset_, block.next[kB], block.count, block.depth,
                            block.columns, staged_b);
    // Stale bits could be subnormal, which some processors multiply slowly.
    std::fill_n(staged_b + (block.count - 1) * run.b.next + block.depth * block.columns,
                kTinyOverread, 0.0F);

    for (std::int64_t row = block.row, end = row + block.rows; row < end; row += rows_) {
      run.rows = std::min(rows_, end - row);
      const std::byte* const a = a_.at(block.origin[kA], row, 0);
      run.a =
          a_.dtype == DType::kF32
              ? TinyRun::Matrices{reinterpret_cast<const float*>(a), a_.row_stride / kSize,
                                  a_.column_stride / kSize, block.next[kA] / kSize}
              : a_stager_.stage(a, block.next[kA], block.count, run.rows, block.depth, staged_a);
      std::byte* const to = out.at(block.origin[kOut], row, 0);
      if (finishes && out.dtype == DType::kF32) run.out = reinterpret_cast<float*>(to);
      kernel_(run);
      auto* const from = reinterpret_cast<std::byte*>(sums);
      const std::int64_t size = run.rows * block.columns;
      if (!finishes) {
        epilogue_.apply(
            block, {from, block.columns * kSize, size * kSize, row, run.rows, 0, block.columns});
      } else if (out.dtype != DType::kF32) {
        round_({from, 0, kSize, to, 0, out.column_stride, 1, block.count * size});
      }
    }
  }

 private:
  Strided a_;
  Stager a_stager_;
  Stager b_stager_;
  Epilogue epilogue_;
  TinyKernel kernel_;
  CopyKernel round_;
  std::int64_t rows_;          // The most that are staged at once.
  std::int64_t matrix_bytes_;  // These two are of the output.
  bool has_dense_rows_;
  bool is_batched_;
  std::int64_t b_offset_ = 0;
};

class TinyMethod final : public Method {
 public:
  Algorithm::Info info() const override {
    return {"tiny", "1", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE};
  }

  Availability is_available(const Work& work, const Machine& machine) const override {
    static_assert(kMaxTinyColumns <= PackedWeights::kFewColumns);
    const Product& product = work.product;
    if (!is_f32_or_half(product[kA].dtype)) return "it takes f32, bf16 or f16";
    if (product.depth == 0 || product.depth > kMaxTinyDepth) return "it takes 1 to 8 terms";
    if (product.columns > std::min<std::int64_t>(kMaxTinyColumns, f32_lanes(machine.isa))) {
      return "it takes up to 8 columns, in one vector";
    }
    return product[kOut].column_stride == 1 ? kAvailable : "the output's rows are not contiguous";
  }

  // With masks, tiles and shuffles waste nothing on short rows, unless a's columns are what lies
  // together. A row or two cannot repay staging.
  bool is_preferred(const Work& work, const Machine& machine) const override {
    const Product& product = work.product;
    const bool fills_tiles =
        product.columns == f32_lanes(machine.isa) && product.rows > 2 * kNarrowTileRows;
    const bool is_tall_transposed = product[kA].row_stride == 1 && product.depth > 1 &&
                                    product.rows >= kFewestTallRows &&
                                    (product.columns <= 4 || product[kA].dtype == DType::kF16);
    return (machine.isa < Isa::kAvx512 || is_tall_transposed) && !fills_tiles &&
           work.count * product.rows >= kFewestRows;
  }

  std::unique_ptr<const Multiplier> make(const Work& work, const Config& /*config*/,
                                         const Machine& machine) const override {
    return std::make_unique<TinyMultiplier>(work, machine.isa);
  }
};

}  // namespace

const Method& tiny_method() {
  static const TinyMethod method;
  return method;
}

}  // namespace opsel::dnn::cpu
