#include "dnn/ops/matmul/grouped.h"

#include <utility>
#include <vector>

#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn {
namespace {

enum GroupedRole : std::uint8_t { kAs, kBs, kBiases, kOuts };

// Each group's reference comes in this many units, so that a unit finds its group at once.
constexpr std::int64_t kUnitsPerGroup = 512;

Product::Part part_of(int role) {
  return role == kOuts ? Product::kOut : static_cast<Product::Part>(role);
}

void check_lists(const Description& inputs) {
  const std::size_t count = inputs.all(kAs).size();
  for (const int role : {kBs, kBiases}) {
    if (const std::size_t size = inputs.all(role).size(); size != count && size != 0) {
      reject("there are ", count, " of operand a, but ", size, " of ",
             inputs.op->roles()[role].name);
    }
  }
  for (int i = 0; i < inputs.size(); ++i) {
    const Operand& operand = inputs.operands[i];
    const Operand& first = inputs.all(operand.role).front();
    if (operand.layout.dtype != first.layout.dtype || operand.constant != first.constant) {
      reject("operand ", inputs.name_of(i), " must have the type and constness of the first");
    }
    if (operand.role != kBiases && operand.layout.rank() != 2) {
      reject("operand ", inputs.name_of(i), " must have 2 dimensions, not ", operand.layout.rank());
    }
  }
}

class GroupedMatmul final : public Operator {
 public:
  GroupedMatmul()
      : Operator({"grouped_matmul",
                  {{"a", Role::kRepeated},
                   {"b", Role::kRepeated | Role::kPackable},
                   {"bias", Role::kRepeated | Role::kOptional},
                   {"out", Role::kRepeated | Role::kOutput}},
                  product_attributes()}) {}

  // Reached through a problem, it is the same object in a module that is loaded later.
  const Operator& single = matmul_operator();

  std::vector<Operand> infer(Description& inputs) const override {
    check_lists(inputs);
    const std::span as = inputs.all(kAs);
    const std::span bs = inputs.all(kBs);
    const std::span biases = inputs.all(kBiases);
    const DType dtype = product_type(inputs, as[0].layout.dtype, bs[0].layout.dtype);
    check_attributes(inputs, dtype);
    if (biases.empty()) {
      inputs.attributes[kBeta] = 1.0;
    } else {
      check_bias_type(biases[0].layout.dtype, dtype);
    }
    std::vector<Operand> outputs;
    for (std::size_t i = 0; i < as.size(); ++i) {
      const Dims& a = as[i].layout.shape;
      const Dims& b = bs[i].layout.shape;
      if (a[1] != b[0]) {
        reject("operand a[", i, "] has ", a[1], " columns, but b[", i, "] has ", b[0], " rows");
      }
      outputs.push_back({kOuts, Layout::dense(dtype, {a[0], b[1]})});
      try {
        if (!biases.empty()) biases[i].layout.broadcast_to({a[0], b[1]});
      } catch (const Error& error) {
        reject("operand bias[", i, "]: ", error.what());
      }
    }
    return outputs;
  }

  bool allows_output_type(const Description& inputs, const Operand& output) const override {
    return allows_product_type(inputs.layout(kAs).dtype, output.layout.dtype, false);
  }

  double operations(const Problem& problem) const override {
    double operations = 0;
    const int count = group_count(problem);
    for (int i = 0; i < count; ++i) {
      operations += 2.0 * static_cast<double>(problem.operands[i].layout.elements()) *
                    static_cast<double>(problem.operands[count + i].layout.shape[1]);
    }
    return operations;
  }

  bool reads(const Problem& problem, int operand) const override {
    const int role = problem.operands[operand].role;
    return role == kOuts || problem.real(role == kBiases ? kBeta : kAlpha) != 0;
  }

  bool is_awkward(const Problem& problem, int operand) const override {
    const Operand& matrix = problem.operands[operand];
    return matrix.role != kBiases && has_awkward_strides(matrix.layout, matrix.role == kOuts);
  }

  std::int64_t reference_units(const Problem& problem) const override {
    return group_count(problem) * kUnitsPerGroup;
  }

  void reference(const Problem& problem, Data data, std::int64_t unit,
                 ReferenceSink& sink) const override {
    const auto group = static_cast<int>(unit / kUnitsPerGroup);
    const Dims& shape = problem.all(kOuts)[group].layout.shape;
    const std::int64_t runs = reference_runs(shape[1]);
    for (std::int64_t i = unit % kUnitsPerGroup; i < shape[0] * runs; i += kUnitsPerGroup) {
      reference_product(group_product(problem, group), data, {}, i / runs, i % runs, sink);
    }
  }
};

}  // namespace

const Operator& grouped_matmul_operator() {
  static const GroupedMatmul op;
  return op;
}

int group_count(const Problem& problem) { return static_cast<int>(problem.all(kAs).size()); }

Product group_product(const Problem& problem, int group) {
  Product product;
  product.read_attributes(problem);
  const Dims& out = problem.all(kOuts)[group].layout.shape;
  for (int i = group, count = group_count(problem); i < problem.size(); i += count) {
    const Operand& operand = problem.operands[i];
    product.set(part_of(operand.role), i,
                operand.role == kBiases ? operand.layout.broadcast_to(out) : operand.layout);
  }
  return product;
}

Problem group_problem(const Problem& problem, int group) {
  Description single(static_cast<const GroupedMatmul*>(problem.op)->single);
  single.attributes = problem.attributes;
  single.math = problem.math;
  for (int i = group, count = group_count(problem); i < problem.size(); i += count) {
    const Operand& operand = problem.operands[i];
    single.operands.push_back({part_of(operand.role), operand.layout, operand.constant});
  }
  return Problem(std::move(single));
}

}  // namespace opsel::dnn
