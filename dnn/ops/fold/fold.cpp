#include "dnn/ops/fold/fold.h"

#include <algorithm>
#include <cmath>

#include "dnn/core/walk.h"

namespace opsel::dnn {
namespace {

// Roundings in the working precision that any one term may go through.
constexpr double kRoundings = 64;

template <class Combiner>
class Loop final : public ExactFold {
 public:
  using Value = typename Combiner::Value;

  Loop(Fold fold, DType out)
      : fold_(fold), roundoff_(std::min(unit_roundoff(out), unit_roundoff(DType::kF32))) {}

  void add(const Scalar& x, std::int64_t position) override {
    state_ = Combiner::combine(state_, Combiner::lift(value_of(x), position));
    if (fold_ == Fold::kSum) magnitudes_ += std::abs(to_complex(x));
    ++count_;
  }

  Scalar result() const override { return Combiner::result(state_); }

  double slack() const override {
    if (is_extremum(fold_)) return 0;
    // Only the error of f64 arithmetic, this loop's own too, may grow with a sum's length.
    const double relative = kRoundings * roundoff_ + 2 * count_ * unit_roundoff(DType::kF64);
    if (fold_ == Fold::kSum) return relative * magnitudes_;
    const double size = std::abs(to_complex(result()));
    return fold_ == Fold::kProduct ? (relative + count_ * roundoff_) * size : relative * (2 + size);
  }

  std::int64_t index() const override {
    if constexpr (requires { state_.index; }) return state_.index;
    return 0;
  }

 private:
  static Value value_of(const Scalar& x) {
    if constexpr (std::is_integral_v<Value>) {
      return to_integer(x);
    } else if constexpr (std::is_floating_point_v<Value>) {
      return to_real(x);
    } else {
      return to_complex(x);
    }
  }

  Fold fold_;
  double roundoff_;
  typename Combiner::State state_ = Combiner::identity();
  double magnitudes_ = 0;
  double count_ = 0;
};

}  // namespace

std::unique_ptr<ExactFold> ExactFold::make(Fold fold, DType out) {
  return visit_combiner<IndexedExtremum>(fold, exact_type(out), [&]<class Combiner> {
    return std::unique_ptr<ExactFold>(std::make_unique<Loop<Combiner>>(fold, out));
  });
}

DType FoldOperator::default_output_type(DType x) const {
  if (is_extremum(fold_)) {
    if (is_complex(x)) reject(name(), " cannot order operand x, which is ", x);
    return x;
  }
  if (!is_integer(x)) return x;
  return is_fractional_ ? DType::kF32 : DType::kI64;
}

// An output may be narrower than the input, but not of a lesser kind.
bool FoldOperator::allows_output_type(const Description& inputs, const Operand& output) const {
  if (is_extremum(fold_)) return false;
  const DType x = inputs.layout(kFoldX).dtype;
  const DType out = output.layout.dtype;
  if (!is_integer(out)) return is_complex(out) || !is_complex(x);
  return !is_fractional_ && is_integer(x) && (out != DType::kBool || x == DType::kBool);
}

double FoldOperator::operations(const Problem& problem) const {
  return static_cast<double>(problem.layout(kFoldX).elements());
}

void FoldOperator::fill(const Problem& problem, int operand, void* data, Random& random) const {
  const Layout& layout = problem.operands[operand].layout;
  if (fold_ != Fold::kProduct || layout.dtype == DType::kBool) {
    return Operator::fill(problem, operand, data, random);
  }
  // Factors that keep a long product from vanishing, and so from hiding faults.
  const bool is_whole = is_integer(layout.dtype);
  const double spread = 1 / std::sqrt(static_cast<double>(length(problem)) + 4);
  fill_uniform(layout, data, 1 - spread, 1 + spread, random);
  const double odds = is_whole ? 16 / (static_cast<double>(length(problem)) + 32) : 0.125;
  for_each_offset(layout.without_broadcast(), [&](std::int64_t offset) {
    if (random.real(0, 1) >= odds) return;
    store(layout.dtype, data, offset,
          is_whole ? Scalar(random.pick<std::int64_t>({-1, -1, 3}))
                   : -to_complex(load(layout.dtype, data, offset)));
  });
}

int checked_dimension(std::int64_t dim, const Layout& x) {
  const int rank = std::max(x.rank(), 1);
  if (dim < -rank || dim >= rank) {
    reject("dim ", dim, " is out of range for operand x (", x.shape, "): it must be from ", -rank,
           " to ", rank - 1);
  }
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

void sort_and_merge(std::span<Layout* const> layouts) {
  const Dims order = layouts[0]->memory_order();
  for (Layout* layout : layouts) {
    const Layout given = *layout;
    for (int dim = 0; dim < given.rank(); ++dim) {
      layout->shape[dim] = given.shape[static_cast<int>(order[dim])];
      layout->strides[dim] = given.strides[static_cast<int>(order[dim])];
    }
  }
  merge_dimensions(layouts, 0, order.size());
}

}  // namespace opsel::dnn
