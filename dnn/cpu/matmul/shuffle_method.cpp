#include <algorithm>
#include <array>
#include <memory>

#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/method.h"
#include "dnn/cpu/matmul/shuffle_kernel.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// The most sums that wait for the epilogue.
constexpr std::int64_t kSums = 1024;

std::int64_t b_span(const Work& work) {
  const Product::Matrix b = work.unpanelled_b();
  return (work.product.depth - 1) * b.row_stride + (work.product.columns - 1) * b.column_stride + 1;
}

// Zero if not even one fits.
std::int64_t rows_in_vector(const Product& product, std::int64_t lanes) {
  const Product::Matrix& a = product[kA];
  const std::int64_t room = kShuffledVectorsOfA * lanes - (product.depth - 1) * a.column_stride;
  if (room <= 0) return 0;
  return std::min({product.rows, lanes / product.columns,
                   a.row_stride == 0 ? lanes : ceil_div(room, a.row_stride)});
}

Shuffles shuffles_for(const Work& work, std::int64_t lanes) {
  const Product& product = work.product;
  const Product::Matrix& a = product[kA];
  const Product::Matrix b = work.unpanelled_b();
  Shuffles shuffles{.of_a = {},
                    .of_b = {},
                    .rows = rows_in_vector(product, lanes),
                    .columns = product.columns,
                    .a_row_stride = a.row_stride,
                    .a_row_span = (product.depth - 1) * a.column_stride + 1,
                    .b_span = b_span(work)};
  for (std::int64_t k = 0; k < product.depth; ++k) {
    for (std::int64_t row = 0, lane = 0; row < shuffles.rows; ++row) {
      for (std::int64_t column = 0; column < product.columns; ++column, ++lane) {
        shuffles.of_a[k][lane] = row * a.row_stride + k * a.column_stride;
        shuffles.of_b[k][lane] = k * b.row_stride + column * b.column_stride;
      }
    }
  }
  return shuffles;
}

class ShuffleMultiplier final : public Multiplier {
 public:
  ShuffleMultiplier(const Work& work, Isa isa)
      : shuffles_(shuffles_for(work, f32_lanes(isa))),
        a_(work.product[kA]),
        epilogue_(work.product, isa),
        kernel_(shuffle_kernel(isa, a_.dtype, work.product.depth)),
        sums_stride_(work.product.columns * size_of(DType::kF32)),
        is_direct_(epilogue_.is_affine && (work.product.rows == 1 ||
                                           work.product[kOut].row_stride == work.product.columns)),
        rows_(kSums / work.product.columns) {
    const Product& product = work.product;
    if (work.has_constant_weights) b_offset_ = weights.emplace(product, isa).whole_columns_offset();
    const bool is_always_direct = is_direct_ && (work.count == 1 || !epilogue_.bias.is_read);
    if (!is_always_direct) scratch_bytes = (kSums + f32_lanes(isa)) * size_of(DType::kF32);
    column_step = product.columns;
    most_products = is_always_direct ? work.count : std::max<std::int64_t>(rows_ / product.rows, 1);
    cost.per_block = 2;
    cost.per_a = 0.2 / static_cast<double>(shuffles_.rows);
  }

  void multiply(const Block& block, std::byte* scratch) const override {
    ShuffleRun run{block.count,
                   block.rows,
                   {a_.at(block.origin[kA], block.row, 0), block.next[kA]},
                   {block.origin[kB] + b_offset_, block.next[kB]},
                   {epilogue_.out.at(block.origin[kOut], block.row, 0), block.next[kOut]}};
    if (is_direct_ && (block.count == 1 || block.next[kBias] == 0)) {
      run.rounds = epilogue_.out.dtype != DType::kF32;
      std::array<float, kMaxShuffleLanes> added;
      if (!epilogue_.only_rounds) {
        epilogue_.make_added(block, 0, block.columns, reinterpret_cast<std::byte*>(added.data()));
        for (std::size_t i = block.columns; i < added.size(); ++i)
          added[i] = added[i - block.columns];
        run.added = added.data();
        run.alpha = static_cast<float>(epilogue_.alpha);
      }
      return kernel_(shuffles_, run);
    }
    for (std::int64_t row = block.row, end = row + block.rows; row < end; row += rows_) {
      run.rows = std::min(rows_, end - row);
      run.a.data = a_.at(block.origin[kA], row, 0);
      run.out = {scratch, run.rows * sums_stride_};
      kernel_(shuffles_, run);
      epilogue_.apply(block,
                      {scratch, sums_stride_, run.out.next, row, run.rows, 0, block.columns});
    }
  }

 private:
  Shuffles shuffles_;
  Strided a_;
  Epilogue epilogue_;
  ShuffleKernel kernel_;
  std::int64_t sums_stride_;
  bool is_direct_;     // The kernel can write the output itself, given one row of bias.
  std::int64_t rows_;  // The most that wait for the epilogue.
  std::int64_t b_offset_ = 0;
};

class ShuffleMethod final : public Method {
 public:
  Algorithm::Info info() const override {
    return {"shuffle", "1", OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE};
  }

  Availability is_available(const Work& work, const Machine& machine) const override {
    const Product& product = work.product;
    const std::int64_t lanes = f32_lanes(machine.isa);
    if (!is_f32_or_half(product[kA].dtype) || product[kB].dtype != product[kA].dtype) {
      return "it takes two of f32, bf16 or f16";
    }
    if (product.depth == 0 || product.depth > kMaxShuffleDepth) return "it takes 1 to 8 terms";
    if (work.has_constant_weights && product.columns > PackedWeights::kFewColumns) {
      return "it reads packed weights only of a few columns";
    }
    const Product::Matrix& a = product[kA];
    const Product::Matrix b = work.unpanelled_b();
    if (std::min({a.row_stride, a.column_stride, b.row_stride, b.column_stride}) < 0) {
      return "a stride is negative";
    }
    if (product[kOut].column_stride != 1) return "the output's rows are not contiguous";
    const bool fits =
        rows_in_vector(product, lanes) > 0 && b_span(work) <= kShuffledVectorsOfB * lanes;
    return fits ? kAvailable : "b and a row of a do not fit in a few vectors";
  }

  bool is_preferred(const Work& work, const Machine& machine) const override {
    // With one row in a vector it saves only the copy of a or b that tiles would need.
    const Product& product = work.product;
    const bool saves_copy = product[kA].dtype == DType::kF16 ||
                            (product[kB].column_stride != 1 && !work.has_constant_weights);
    return machine.isa >= Isa::kAvx512 && (rows_in_vector(product, f32_lanes(machine.isa)) > 1 ||
                                           (saves_copy && product.rows <= 2));
  }

  std::unique_ptr<const Multiplier> make(const Work& work, const Config& /*config*/,
                                         const Machine& machine) const override {
    return std::make_unique<ShuffleMultiplier>(work, machine.isa);
  }
};

}  // namespace

const Method& shuffle_method() {
  static const ShuffleMethod method;
  return method;
}

}  // namespace opsel::dnn::cpu
