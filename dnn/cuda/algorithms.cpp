#include "dnn/cuda/algorithms.h"

#include <algorithm>
#include <string_view>

#include "dnn/adapters/adapters.h"

namespace opsel::dnn::cuda {

using Maker = AlgorithmPtr(const Gpu& gpu);
Maker cublas, cublas_batched, cublaslt, batch_loop, tensor_core_matmul, tiled_matmul;
Maker cublas_segments, tensor_core_segments, tiled_segments;
Maker cublas_groups, group_loop, tensor_core_groups, tiled_groups;
Maker pool_channels, pool_staged, pool_teams, pool_direct, linked_backward;
Maker cub_scan, scan_across, scan_split, scan_along;
Maker cub_reduction, reduce_across, reduce_split, reduce_along;

namespace {

struct Family {
  std::vector<std::string_view> operators;
  std::vector<Maker*> algorithms;  // In order of preference. The adapters follow them.
};

std::vector<Family> families() {
  return {
      {{"matmul"},
       {cublaslt, cublas, cublas_batched, tensor_core_matmul, tiled_matmul, batch_loop}},
      {{"segment_matmul", "segment_matmul_weight_grad"},
       {tensor_core_segments, tiled_segments, cublas_segments}},
      {{"grouped_matmul"}, {group_loop, tensor_core_groups, tiled_groups, cublas_groups}},
      {{"max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"},
       {pool_channels, pool_teams, pool_staged, pool_direct}},
      {{"avg_pool_backward", "adaptive_avg_pool_backward"}, {pool_channels, pool_direct}},
      {{"max_pool_backward"}, {linked_backward}},
      {{"cumsum", "cummax", "cummin"}, {cub_scan, scan_across, scan_split, scan_along}},
      {{"cumprod", "logcumsumexp"}, {scan_across, scan_split, scan_along}},
      {{"sum", "mean", "amax", "amin"}, {reduce_across, reduce_split, reduce_along, cub_reduction}},
      {{"prod", "logsumexp"}, {reduce_across, reduce_split, reduce_along}},
  };
}

// The chooser gives a problem without output elements to a naive algorithm.
class Nothing final : public GpuAlgorithm {
 public:
  explicit Nothing(const Gpu& gpu)
      : GpuAlgorithm(gpu, "nothing", kReproducible | OPSEL_CAPTURE_SAFE | OPSEL_NAIVE) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    return problem.is_empty() ? kAvailable : "there is something to compute";
  }
  PlanPtr build(const Problem& /*problem*/, const Config& /*config*/,
                Builder& /*builder*/) const override {
    return plan_on(gpu(), [](const Call& /*call*/) {});
  }
};

}  // namespace

Algorithms::Algorithms(const Gpu& gpu, const Registry& operators)
    : registry_(make_rows(gpu, operators)) {}

std::vector<Registry::Row> Algorithms::make_rows(const Gpu& gpu, const Registry& operators) {
  // An operator that no family has is still known by name, and is refused with a reason.
  std::vector<Registry::Row> rows;
  for (const Registry::Row& row : operators.rows()) rows.push_back({row.op, {}});
  const Algorithm* nothing = owned_.emplace_back(std::make_unique<Nothing>(gpu)).get();
  for (const Family& family : families()) {
    std::vector<const Algorithm*> list;
    list.reserve(family.algorithms.size());
    for (Maker* make : family.algorithms) list.push_back(owned_.emplace_back(make(gpu)).get());
    list.insert(list.end(), {&bf16_via_f32(), &f16_via_f32(), &dense_copy(), nothing});
    for (const std::string_view name : family.operators) {
      std::ranges::find(rows, &operators.find_operator(name), &Registry::Row::op)->algorithms =
          list;
    }
  }
  return rows;
}

}  // namespace opsel::dnn::cuda
