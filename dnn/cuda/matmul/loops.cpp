// One matmul sub-operator for each matrix: a launch each, but every one gets the best single GEMM.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "dnn/cuda/gpu_algorithm.h"
#include "dnn/ops/matmul/grouped.h"
#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn::cuda {
namespace {

// Whatever the children's are.
constexpr Traits kTraits = kReproducible | OPSEL_CAPTURE_SAFE;

// The weights keep their own strides when they are packed, so a child sees plain operands.
Problem without_constants(Description single) {
  for (Operand& operand : single.operands) operand.constant = false;
  return Problem(std::move(single));
}

class BatchLoop final : public GpuAlgorithm {
 public:
  explicit BatchLoop(const Gpu& gpu) : GpuAlgorithm(gpu, "batch_loop", kTraits) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const std::int64_t count = BatchedProduct(problem).count();
    return count == 1 ? "there is no batch" : count > 256 ? "the batch is over 256" : kAvailable;
  }

  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    Description single = problem;
    for (Operand& operand : single.operands) {
      const int rank = operand.layout.rank();
      operand.layout = operand.layout.slice(std::max(rank - 2, 0), rank);
    }
    return plan_on(gpu(),
                   [product = BatchedProduct(problem), size = problem.operands.size(),
                    child = builder.plan_child(without_constants(single))](const Call& call) {
                     std::array<void*, Product::kParts> data{};
                     for (std::int64_t position = 0; position < product.count(); ++position) {
                       const Product::Offsets offsets = product.offsets(position);
                       for (int part = 0; part < Product::kParts; ++part) {
                         const Product::Matrix& matrix = product.parts[part];
                         if (!matrix.is_read() || call.data[matrix.operand] == nullptr) continue;
                         data[matrix.operand] =
                             call.operand(matrix.operand) + offsets[part] * size_of(matrix.dtype);
                       }
                       child.exec(call, {data.data(), size});
                     }
                   });
  }
};

class GroupLoop final : public GpuAlgorithm {
 public:
  explicit GroupLoop(const Gpu& gpu) : GpuAlgorithm(gpu, "group_loop", kTraits) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return group_count(problem) > 32 ? "there are over 32 groups" : kAvailable;
  }
  // When a group keeps the whole GPU busy for longer than a launch takes.
  bool is_preferred(const Problem& problem, const Machine& /*machine*/) const override {
    return problem.op->operations(problem) > 5e8 * group_count(problem);
  }

  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    const int count = group_count(problem);
    std::vector<std::pair<int, Child>> children;
    for (int group = 0; group < count; ++group) {
      const Problem single = without_constants(group_problem(problem, group));
      if (!single.is_empty()) children.emplace_back(group, builder.plan_child(single));
    }
    return plan_on(gpu(), [count, children = std::move(children)](const Call& call) {
      std::array<void*, Product::kParts> data{};
      const std::size_t size = call.data.size() / count;
      for (const auto& [group, child] : children) {
        for (std::size_t i = 0; i < size; ++i) data[i] = call.data[i * count + group];
        child.exec(call, {data.data(), size});
      }
    });
  }
};

}  // namespace

AlgorithmPtr batch_loop(const Gpu& gpu) { return std::make_unique<BatchLoop>(gpu); }
AlgorithmPtr group_loop(const Gpu& gpu) { return std::make_unique<GroupLoop>(gpu); }

}  // namespace opsel::dnn::cuda
