#include "dnn/ops/matmul/segment.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

namespace opsel::dnn {
namespace {

// The forward operator's roles. The gradient has grad as the third, and no bias.
enum SegmentRole : std::uint8_t { kX, kPtr, kW, kSegmentBias };

void expect_rank(const Description& inputs, int role, int rank) {
  if (const Layout& layout = inputs.layout(role); layout.rank() != rank) {
    reject("operand ", inputs.name_of(inputs.find(role)), " must have ", rank,
           rank == 1 ? " dimension" : " dimensions", ", not ", layout.rank());
  }
}

template <class Boundary>
void check_offsets(std::int64_t segments, std::int64_t rows, Boundary boundary) {
  std::int64_t previous = boundary(0);
  if (previous != 0) reject("operand ptr must start at 0, not ", previous);
  for (std::int64_t i = 1; i <= segments; ++i) {
    const std::int64_t next = boundary(i);
    if (next < previous) reject("operand ptr falls from ", previous, " to ", next, " at index ", i);
    previous = next;
  }
  if (previous > rows) reject("operand ptr ends at ", previous, ", but x has ", rows, " rows");
}

// A few long segments and many short or empty ones, as relations and experts have.
std::vector<std::int64_t> skewed_offsets(std::int64_t segments, std::int64_t rows, Random& random) {
  std::vector<double> totals = {0};
  for (std::int64_t i = 0; i < segments; ++i) {
    totals.push_back(totals.back() + std::exp(random.real(0, 5)));
  }
  std::vector<std::int64_t> offsets(totals.size());
  std::ranges::transform(totals, offsets.begin(), [&](double total) {
    return total == 0 ? 0 : std::llround(total / totals.back() * static_cast<double>(rows));
  });
  return offsets;
}

// What the forward operator and its gradient share.
class Segmented : public Operator {
 public:
  using Operator::Operator;

  bool allows_output_type(const Description& inputs, const Operand& output) const final {
    return allows_product_type(inputs.layout(kX).dtype, output.layout.dtype, false);
  }

  double operations(const Problem& problem) const final {
    return 2.0 * static_cast<double>(problem.layout(kX).elements()) *
           static_cast<double>(problem.layout(kW).shape[-1]);
  }

  bool is_awkward(const Problem& problem, int operand) const final {
    return (operand <= kW || problem.is_output(operand)) &&
           has_awkward_strides(problem.operands[operand].layout, problem.is_output(operand));
  }

  void check_data(const Problem& problem, Data data, const Machine& /*machine*/,
                  Executor& /*executor*/) const final {
    check_segment_offsets(problem, data);
  }

  void fill(const Problem& problem, int operand, void* data, Random& random) const final {
    if (operand != kPtr) return Operator::fill(problem, operand, data, random);
    const Operand& ptr = problem.operands[kPtr];
    std::vector<std::int64_t> offsets = ptr.sample;
    if (offsets.empty()) {
      // With stride 0 all offsets are the first one.
      const std::int64_t rows = ptr.layout.strides[0] == 0 ? 0 : problem.layout(kX).shape[0];
      offsets = skewed_offsets(ptr.layout.shape[0] - 1, rows, random);
    }
    for (std::int64_t i = 0; i < std::ssize(offsets); ++i) {
      store(ptr.layout.dtype, data, i * ptr.layout.strides[0], offsets[i]);
    }
  }

  std::int64_t reference_units(const Problem& problem) const final {
    const Layout& out = problem.operands.back().layout;
    return out.elements() / out.shape[-1] * reference_runs(out.shape[-1]);
  }

 protected:
  // Returns the number of segments.
  static std::int64_t check_x_and_ptr(const Description& inputs) {
    expect_rank(inputs, kX, 2);
    expect_rank(inputs, kPtr, 1);
    const Operand& ptr = inputs.operands[kPtr];
    if (ptr.layout.dtype != DType::kI32 && ptr.layout.dtype != DType::kI64) {
      reject("operand ptr must be i32 or i64, not ", ptr.layout.dtype);
    }
    const std::int64_t segments = ptr.layout.shape[0] - 1;
    if (segments < 0) reject("operand ptr needs at least 1 offset");
    if (!ptr.sample.empty()) {
      check_offsets(segments, inputs.layout(kX).shape[0], [&](auto i) { return ptr.sample[i]; });
    }
    return segments;
  }
};

class SegmentMatmul final : public Segmented {
 public:
  SegmentMatmul()
      : Segmented({"segment_matmul",
                   {{"x"},
                    {"ptr", Role::kSampled},
                    {"w", Role::kPackable},
                    {"bias", Role::kOptional},
                    {"out", Role::kOutput}},
                   product_attributes()}) {}

  std::vector<Operand> infer(Description& inputs) const override {
    const std::int64_t segments = check_x_and_ptr(inputs);
    expect_rank(inputs, kW, 3);
    const Layout& x = inputs.layout(kX);
    const Layout& w = inputs.layout(kW);
    if (const Dims wanted{segments, x.shape[1], w.shape[2]}; w.shape != wanted) {
      reject("operand w must have shape ", wanted, " to fit ptr and x, not ", w.shape);
    }
    const DType out = product_type(inputs, x.dtype, w.dtype);
    check_attributes(inputs, out);
    if (inputs.find(kSegmentBias) >= 0) {
      const Layout& bias = inputs.layout(kSegmentBias);
      check_bias_type(bias.dtype, out);
      if (const Dims wanted{segments, w.shape[2]}; bias.shape != wanted) {
        reject("operand bias must have shape ", wanted, ", not ", bias.shape);
      }
    } else {
      inputs.attributes[kBeta] = 1.0;
    }
    return {{kSegmentBias + 1, Layout::dense(out, {x.shape[0], w.shape[2]})}};
  }

  bool reads(const Problem& problem, int operand) const override {
    return operand == kPtr || problem.is_output(operand) ||
           problem.real(operand == kSegmentBias ? kBeta : kAlpha) != 0;
  }

  void reference(const Problem& problem, Data data, std::int64_t unit,
                 ReferenceSink& sink) const override {
    SegmentedProduct product(problem);
    const std::int64_t runs = reference_runs(product.columns);
    const std::int64_t row = unit / runs;
    const std::int64_t segment = *std::ranges::partition_point(
        std::views::iota(std::int64_t{0}, product.segments),
        [&](std::int64_t i) { return product.boundary(data, i + 1) <= row; });
    if (segment == product.segments) product.make_zero();
    reference_product(product, data, product.offsets(segment, 0), row, unit % runs, sink);
  }
};

class SegmentMatmulWeightGrad final : public Segmented {
 public:
  SegmentMatmulWeightGrad()
      : Segmented({"segment_matmul_weight_grad",
                   {{"x"}, {"ptr", Role::kSampled}, {"grad"}, {"out", Role::kOutput}}}) {}

  std::vector<Operand> infer(Description& inputs) const override {
    const std::int64_t segments = check_x_and_ptr(inputs);
    expect_rank(inputs, kW, 2);
    const Layout& x = inputs.layout(kX);
    const Layout& grad = inputs.layout(kW);
    if (grad.shape[0] != x.shape[0]) {
      reject("operand grad must have the ", x.shape[0], " rows of x, not ", grad.shape[0]);
    }
    const DType out = product_type(inputs, x.dtype, grad.dtype);
    return {{kW + 1, Layout::dense(out, {segments, x.shape[1], grad.shape[1]})}};
  }

  void reference(const Problem& problem, Data data, std::int64_t unit,
                 ReferenceSink& sink) const override {
    SegmentedProduct product(problem);
    const std::int64_t runs = reference_runs(product.columns);
    const std::int64_t segment = unit / runs / product.rows;
    const std::int64_t start = product.boundary(data, segment);
    product.depth = product.boundary(data, segment + 1) - start;
    reference_product(product, data, product.offsets(segment, start), unit / runs % product.rows,
                      unit % runs, sink);
  }
};

}  // namespace

const Operator& segment_matmul_operator() {
  static const SegmentMatmul op;
  return op;
}

const Operator& segment_matmul_weight_grad_operator() {
  static const SegmentMatmulWeightGrad op;
  return op;
}

void check_segment_offsets(const Problem& problem, Data data) {
  const SegmentedProduct product(problem);
  check_offsets(product.segments, problem.layout(kX).shape[0],
                [&](std::int64_t i) { return product.boundary(data, i); });
}

SegmentedProduct::SegmentedProduct(const Problem& problem)
    : is_gradient(problem.operands[kW].layout.rank() == 2),
      segments(problem.operands[kPtr].layout.shape[0] - 1),
      ptr_dtype(problem.operands[kPtr].layout.dtype),
      ptr_stride(problem.operands[kPtr].layout.strides[0]) {
  math = problem.math;
  if (!is_gradient) read_attributes(problem);
  const Layout& x = problem.operands[kX].layout;
  const Layout& second = problem.operands[kW].layout;
  const Layout& out = problem.operands.back().layout;
  set(kA, kX, x);
  set(kB, kW, second);
  set(kOut, problem.size() - 1, out);
  start_strides[kA] = x.strides[0];
  if (is_gradient) {
    std::swap(parts[kA].row_stride, parts[kA].column_stride);
    depth = x.shape[0];
    start_strides[kB] = second.strides[0];
    segment_strides[kOut] = out.strides[0];
    return;
  }
  start_strides[kOut] = out.strides[0];
  segment_strides[kB] = second.strides[0];
  if (!problem.is_output(kSegmentBias)) {
    set(kBias, kSegmentBias, problem.operands[kSegmentBias].layout);
    segment_strides[kBias] = std::exchange(parts[kBias].row_stride, 0);
  }
}

}  // namespace opsel::dnn
