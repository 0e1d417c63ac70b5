#include "dnn/ops/matmul/matmul.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace opsel::dnn {
namespace {

using enum Product::Part;

// Each operand at one rank, [batch..., rows, columns], with stride 0 where it is broadcast.
Layout expanded(const Description& problem, const Operand& operand) {
  const Layout& out = problem.layout(kOut);
  const bool a_is_vector = problem.layout(kA).rank() == 1;
  const bool b_is_vector = problem.layout(kB).rank() == 1;
  const bool is_factor = operand.role == kA || operand.role == kB;
  Layout layout = is_factor ? operand.layout : operand.layout.broadcast_to(out.shape);
  if (b_is_vector && operand.role != kA) layout.insert(layout.rank(), 1, 1);
  if (a_is_vector && operand.role != kB) layout.insert(layout.rank() - 1, 1, 0);
  if (!is_factor) return layout;

  Dims shape = out.shape.slice(0, out.rank() - (a_is_vector ? 0 : 1) - (b_is_vector ? 0 : 1));
  shape.push_back(layout.shape[-2]);
  shape.push_back(layout.shape[-1]);
  return layout.broadcast_to(shape);
}

Dims output_shape(const Layout& a, const Layout& b) {
  if (a.rank() == 0 || b.rank() == 0) reject("operands a and b need at least 1 dimension");
  if (const std::int64_t depth = b.shape[b.rank() == 1 ? -1 : -2]; a.shape[-1] != depth) {
    reject("operand a (", a.shape, ") has ", a.shape[-1], " columns, but b (", b.shape, ") has ",
           depth, " rows");
  }
  Dims shape;
  for (int dim = -std::max(a.rank(), b.rank()); dim < -2; ++dim) {
    const std::int64_t of_a = dim < -a.rank() ? 1 : a.shape[dim];
    const std::int64_t of_b = dim < -b.rank() ? 1 : b.shape[dim];
    if (of_a != of_b && of_a != 1 && of_b != 1) {
      reject("the batch dimensions of a (", a.shape, ") and b (", b.shape, ") do not broadcast");
    }
    shape.push_back(of_a == 1 ? of_b : of_a);
  }
  if (a.rank() > 1) shape.push_back(a.shape[-2]);
  if (b.rank() > 1) shape.push_back(b.shape[-1]);
  return shape;
}

bool is_scaled(const Description& problem) {
  return problem.find(kAScale) >= 0 || problem.find(kBScale) >= 0;
}

void check_epilogue_operand(const Description& inputs, int index, const Layout& out) {
  const Operand& operand = inputs.operands[index];
  Layout wide;
  try {
    wide = operand.layout.broadcast_to(out.shape);
  } catch (const Error& error) {
    reject("operand ", inputs.name_of(index), ": ", error.what());
  }
  if (operand.role == kBias) return check_bias_type(wide.dtype, out.dtype);

  if (wide.dtype != DType::kF32) reject("operand ", inputs.name_of(index), " must be f32");
  const int columns = inputs.layout(kB).rank() > 1 ? 1 : 0;
  const int rows = inputs.layout(kA).rank() > 1 ? 1 : 0;
  const auto varies = [&](int dim) { return wide.shape[dim] > 1 && wide.strides[dim] != 0; };
  if (operand.role == kAScale && columns == 1 && varies(-1)) {
    reject("operand a_scale holds one value for each row, so its last size must be 1");
  }
  if (operand.role == kBScale && rows == 1 && varies(-1 - columns)) {
    reject("operand b_scale holds one value for each column, so it must have one row");
  }
}

// While the innermost batch dimension shares one b, its rows are just more rows.
void fold_batch_into_rows(Description& problem) {
  Layout& b = problem.layout(kB);
  std::vector<Layout*> others;
  for (Operand& operand : problem.operands) {
    if (operand.role != kB) others.push_back(&operand.layout);
  }
  for (int dim = b.rank() - 3; dim >= 0 && b.strides[dim] == 0; --dim) {
    if (const int b_scale = problem.find(kBScale);
        b_scale >= 0 && problem.operands[b_scale].layout.strides[dim] != 0) {
      return;
    }
    if (merge_dimensions(others, dim, dim + 2) == dim + 2) return;
    b.erase(dim);
  }
}

// The inverse of `expanded`, as far as the shapes of a and b still give that of the output.
void shrink_broadcasts(Description& problem) {
  Layout& a = problem.layout(kA);
  Layout& b = problem.layout(kB);
  for (int dim = 0; dim < b.rank() - 2; ++dim) {
    if (b.strides[dim] == 0) {
      b.shape[dim] = 1;
    } else if (a.strides[dim] == 0) {
      a.shape[dim] = 1;
    }
  }
  for (Operand& operand : problem.operands) {
    if (operand.role <= kB || operand.role == kOut) continue;
    Layout& layout = operand.layout;
    layout = layout.without_broadcast();
    while (layout.rank() > 0 && layout.shape[0] == 1) layout.erase(0);
  }
}

class Matmul final : public Operator {
 public:
  Matmul()
      : Operator({"matmul",
                  {{"a"},
                   {"b", Role::kPackable},
                   {"bias", Role::kOptional | Role::kInPlace},
                   {"a_scale", Role::kOptional},
                   {"b_scale", Role::kOptional},
                   {"out", Role::kOutput}},
                  product_attributes()}) {}

  std::vector<Operand> infer(Description& inputs) const override {
    const Layout& a = inputs.layout(kA);
    const Layout& b = inputs.layout(kB);
    const Layout out = Layout::dense(product_type(inputs, a.dtype, b.dtype, is_scaled(inputs)),
                                     output_shape(a, b));
    check_attributes(inputs, out.dtype);
    for (int i = kBias; i < inputs.size(); ++i) check_epilogue_operand(inputs, i, out);
    if (inputs.find(kBias) < 0) inputs.attributes[kBeta] = 1.0;
    return {{kOut, out}};
  }

  bool allows_output_type(const Description& inputs, const Operand& output) const override {
    return allows_product_type(inputs.layout(kA).dtype, output.layout.dtype, is_scaled(inputs));
  }

  Description canonical(const Problem& problem) const override {
    Description simpler = problem;
    if (problem.is_empty()) return simpler;
    std::vector<Layout*> layouts;
    for (Operand& operand : simpler.operands) {
      operand.layout = expanded(problem, operand);
      layouts.push_back(&operand.layout);
    }
    merge_dimensions(layouts, 0, layouts[0]->rank() - 2);
    fold_batch_into_rows(simpler);
    shrink_broadcasts(simpler);
    return simpler;
  }

  double operations(const Problem& problem) const override {
    return 2.0 * static_cast<double>(problem.layout(kOut).elements()) *
           static_cast<double>(problem.layout(kA).shape[-1]);
  }

  bool reads(const Problem& problem, int operand) const override {
    const int role = problem.operands[operand].role;
    return role == kOut || problem.real(role == kBias ? kBeta : kAlpha) != 0;
  }

  bool is_awkward(const Problem& problem, int operand) const override {
    const Operand& matrix = problem.operands[operand];
    return (matrix.role <= kB || matrix.role == kOut) &&
           has_awkward_strides(matrix.layout, matrix.role == kOut);
  }

  std::int64_t reference_units(const Problem& problem) const override {
    const BatchedProduct product(problem);
    return product.count() * product.rows * reference_runs(product.columns);
  }

  void reference(const Problem& problem, Data data, std::int64_t unit,
                 ReferenceSink& sink) const override {
    const BatchedProduct product(problem);
    const std::int64_t runs = reference_runs(product.columns);
    const std::int64_t row = unit / runs;
    reference_product(product, data, product.offsets(row / product.rows), row % product.rows,
                      unit % runs, sink);
  }
};

}  // namespace

const Operator& matmul_operator() {
  static const Matmul op;
  return op;
}

BatchedProduct::BatchedProduct(const Problem& problem) {
  read_attributes(problem);
  for (int i = 0; i < problem.size(); ++i) {
    const auto part = static_cast<Part>(problem.operands[i].role);
    const Layout layout = expanded(problem, problem.operands[i]);
    set(part, i, layout);
    for (int dim = 0; dim < layout.rank() - 2; ++dim)
      batch_strides[dim][part] = layout.strides[dim];
    if (part == kOut) batch = layout.shape.slice(0, layout.rank() - 2);
  }
}

}  // namespace opsel::dnn
