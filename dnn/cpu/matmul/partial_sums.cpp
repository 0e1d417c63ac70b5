#include "dnn/cpu/matmul/partial_sums.h"

#include <algorithm>
#include <array>

#include "dnn/core/element_type.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

constexpr std::int64_t kLongestVector = 64;

// Integers are unsigned, so that they wrap.
template <class Sum, class Total = Sum>
void add_sums(const std::byte* sums, std::byte* totals, std::int64_t bytes, bool is_first) {
  for (std::size_t i = 0; i < bytes / sizeof(Sum); ++i) {
    const auto sum = hwy::BitCastScalar<Sum>(reinterpret_cast<const Total*>(sums)[i]);
    Total& total = reinterpret_cast<Total*>(totals)[i];
    total = (is_first ? 0 : total) + static_cast<Total>(sum);
  }
}

auto adder(DType sum, DType total) {
  if (sum != total) return add_sums<std::int32_t, float>;
  if (is_integer(sum)) return size_of(sum) == 4 ? add_sums<std::uint32_t> : add_sums<std::uint64_t>;
  return sum == DType::kF32 || sum == DType::kC64 ? add_sums<float> : add_sums<double>;
}

class LongMultiplier final : public Multiplier {
 public:
  LongMultiplier(const Method& method, const Work& work, const Config& config,
                 const Machine& machine)
      : short_(method.make(one_stretch_of(work), config, machine)),
        is_frugal_(short_->scratch_bytes == 0),
        rows_(std::min(work.product.rows, is_frugal_ ? kNarrowTileRows : kRows)),
        columns_(std::min(work.product.columns,
                          round_up(is_frugal_ ? 1 : kColumns, short_->column_step))),
        partial_(method, work, rows_, columns_, config, machine) {
    if (short_->weights) weights.emplace(*short_->weights);
    column_step = short_->column_step;
    cost = short_->cost;
    if (is_frugal_) return;
    scratch_bytes =
        std::max(short_->scratch_bytes, 2 * partial_.bytes() + partial_.multiplier().scratch_bytes);
  }

  void multiply(const Block& block, std::byte* scratch) const override {
    if (block.depth <= kStretch) return short_->multiply(block, scratch);
    alignas(kLongestVector) std::array<std::byte, kFrugalBytes> stack;
    std::byte* const totals = is_frugal_ ? stack.data() : scratch;
    std::byte* const sums = totals + partial_.bytes();
    Block part = block;
    for (std::int64_t row = 0; row < block.rows; row += rows_) {
      part.row = block.row + row;
      part.rows = std::min(rows_, block.rows - row);
      for (std::int64_t column = 0; column < block.columns; column += columns_) {
        part.column = block.column + column;
        part.columns = std::min(columns_, block.columns - column);
        for (part.term = 0; part.term < block.depth; part.term += kStretch) {
          part.depth = std::min(kStretch, block.depth - part.term);
          partial_.sum(part, sums, sums + partial_.bytes());
          partial_.add(part, sums, totals);
        }
        partial_.finish(part, totals);
      }
    }
  }

 private:
  // Each rectangle reads its part of a and b anew.
  static constexpr std::int64_t kRows = 384;
  static constexpr std::int64_t kColumns = 512;
  // The sums and totals of one padded tile.
  static constexpr std::int64_t kFrugalBytes =
      2 * (kNarrowTileRows * kMaxTileVectors + 1) * kLongestVector;

  static Work one_stretch_of(Work work) {
    work.product.depth = kStretch;
    work.count = 1;
    return work;
  }

  std::unique_ptr<const Multiplier> short_;
  bool is_frugal_;  // The method needs no workspace, and so this takes none.
  std::int64_t rows_;
  std::int64_t columns_;
  PartialSums partial_;
};

}  // namespace

// Scaled sums are totalled in f32, since in i32 they could wrap.
PartialSums::PartialSums(const Method& method, const Work& work, std::int64_t rows,
                         std::int64_t columns, const Config& config, const Machine& machine)
    : sum_(sum_type(work.product[kA].dtype)),
      epilogue_(work.product, work.product.is_scaled() ? DType::kF32 : sum_, machine.isa),
      stride_(columns * size_of(sum_)),
      bytes_(round_up(rows * stride_, kLongestVector) + kLongestVector) {
  Work raw = work;
  Product& product = raw.product;
  raw.count = 1;
  product.rows = rows;
  product.depth = std::min(product.depth, kStretch);
  product.alpha = 1;
  product.activation = Activation::kNone;
  product.parts[kBias] = product.parts[kAScale] = product.parts[kBScale] = {};
  product.parts[kOut] = {product[kOut].operand, sum_, columns, 1};
  multiplier_ = method.make(raw, config, machine);
}

void PartialSums::sum(Block part, std::byte* sums, std::byte* scratch) const {
  part.origin[kOut] = sums - part.row * stride_ - part.column * size_of(sum_);
  multiplier_->multiply(part, scratch);
}

void PartialSums::add(const Block& part, const std::byte* sums, std::byte* totals) const {
  adder(sum_, epilogue_.sum)(sums, totals, part.rows * stride_, part.term == 0);
}

void PartialSums::finish(const Block& block, std::byte* totals) const {
  epilogue_.apply(block, {totals, stride_, 0, block.row, block.rows, block.column, block.columns});
}

std::unique_ptr<const Multiplier> make_multiplier(const Method& method, const Work& work,
                                                  const Config& config, const Machine& machine) {
  if (work.product.depth <= kStretch) return method.make(work, config, machine);
  return std::make_unique<LongMultiplier>(method, work, config, machine);
}

}  // namespace opsel::dnn::cpu
