// One matmul sub-operator for each matrix: a launch each, but every one gets the best single GEMM.
#include <algorithm>
#include <array>
#include <utility>

#include "dnn/adapters/group_loop.h"
#include "dnn/cuda/gpu_algorithm.h"
#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn::cuda {
namespace {

// Whatever the children's are.
constexpr Traits kTraits = kReproducible | OPSEL_CAPTURE_SAFE;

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
      // The weights keep their own strides when they are packed, so the child sees plain ones.
      operand.constant = false;
    }
    return plan_on(gpu(),
                   [product = BatchedProduct(problem), size = problem.operands.size(),
                    child = builder.plan_child(Problem(std::move(single)))](const Call& call) {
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

}  // namespace

AlgorithmPtr batch_loop(const Gpu& gpu) { return std::make_unique<BatchLoop>(gpu); }

AlgorithmPtr group_loop(const Gpu& /*gpu*/) {
  // A large group keeps the whole GPU busy for longer than a launch takes.
  const GroupLoop::Rules rules{.most_groups = 32,
                               .too_many = "there are over 32 groups",
                               .large_group = 5e8,
                               .children_pack = false};
  return std::make_unique<GroupLoop>(Algorithm::Info{"group_loop", "1", kTraits}, rules);
}

}  // namespace opsel::dnn::cuda
