// A schedule for one product whose output is too small to share out: each task sums a part of the
// depth. The parts follow the thread count, and so do the bits.
#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "dnn/cpu/matmul/partial_sums.h"
#include "dnn/cpu/matmul/schedule.h"
#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// Parts start at whole cache lines of every type.
constexpr std::int64_t kDepthStep = 64;
constexpr std::int64_t kLeastDepth = 256;
// One thread totals all the parts.
constexpr std::int64_t kMostOutputs = 1 << 14;

class SplitPlan final : public Plan {
 public:
  SplitPlan(const Work& work, const Method& method, const Config& config, Builder& builder)
      : whole_{{}, 0, work.product.rows, 0, work.product.columns, work.product.depth},
        partial_(method, work, whole_.rows, whole_.columns, config, builder.machine()),
        origins_(work.product),
        sharing_(config, builder.machine(), partial_.multiplier().cost.of(work.product)),
        steps_(ceil_div(whole_.depth, kDepthStep)),
        parts_(std::min(steps_, round_up(ceil_div(whole_.depth, kStretch), sharing_.tasks))),
        sums_(builder.reserve(parts_ * partial_.bytes())),
        scratch_(builder.reserve(partial_.multiplier().scratch_bytes, sharing_.threads)),
        all_threads_(builder.machine().threads) {}

  void exec(const Call& call) const override {
    const auto part = [&](std::int64_t index) {
      Block block = whole_;
      origins_.locate(call, {}, block);
      block.term = steps_ * index / parts_ * kDepthStep;
      block.depth = std::min(whole_.depth, steps_ * (index + 1) / parts_ * kDepthStep) - block.term;
      return block;
    };
    const auto sums = [&](std::int64_t index) { return call.at(sums_) + index * partial_.bytes(); };
    parallel_for(call.executor, sharing_.threads, sharing_.tasks, [&](std::int64_t task, int lane) {
      const std::int64_t end = parts_ * (task + 1) / sharing_.tasks;
      for (std::int64_t i = parts_ * task / sharing_.tasks; i < end; ++i) {
        partial_.sum(part(i), sums(i), call.at(scratch_, lane));
      }
    });
    for (std::int64_t i = 0; i < parts_; ++i) partial_.add(part(i), sums(i), sums(0));
    partial_.finish(part(0), sums(0));
  }

  std::optional<Packing> packing(int /*operand*/) const override {
    return partial_.multiplier().weights->packing({}, all_threads_);
  }

 private:
  Block whole_;
  PartialSums partial_;
  Origins origins_;
  Sharing sharing_;
  std::int64_t steps_;
  std::int64_t parts_;
  Slot sums_;
  Slot scratch_;
  int all_threads_;
};

class SplitAlgorithm final : public ScheduledAlgorithm {
 public:
  SplitAlgorithm(std::string_view name, const Method& method)
      : ScheduledAlgorithm(method, {name, method.info().revision, OPSEL_CAPTURE_SAFE}) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    if (machine.threads == 1) return "there is one thread";
    const Layout& out = problem.layout(kOut);
    if (out.rank() > 2) return "it takes one product, not a batch";
    if (out.elements() > kMostOutputs) return "it is for a small output";
    if (work(problem).product.depth < kLeastDepth) return "it is for a long sum";
    return ScheduledAlgorithm::is_available(problem, machine);
  }

  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    const Work judged = work(problem);
    const Product& product = judged.product;
    const std::int64_t share = ceil_div(std::max(product.rows, product.columns), machine.threads);
    // A thread's share of the columns would be short pieces of b's rows.
    const bool cuts_rows = !judged.has_constant_weights && product[kB].column_stride == 1 &&
                           product.rows <= 4 && share * size_of(product[kB].dtype) <= 1024;
    return product.depth >= 2 * kLeastDepth && product.depth >= (cuts_rows ? 4 : 64) * share &&
           method().is_preferred(judged, machine);
  }

  // Each thread gets one task, and the method's blocking hardly matters.
  std::vector<Config> configs(const Problem& problem, const Machine& machine) const override {
    Config config = method().configs(work(problem), machine).front();
    config.add("tasks", 1);
    return {config};
  }

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override {
    return std::make_unique<SplitPlan>(work(problem), method(), config, builder);
  }

 private:
  Work work(const Problem& problem) const override {
    return {BatchedProduct(problem), problem.operands[kB].constant, problem.bytes()};
  }
};

}  // namespace

const Algorithm& packed_split_matmul() {
  static const SplitAlgorithm algorithm("packed_split", packed_method());
  return algorithm;
}

const Algorithm& dot_split_matmul() {
  static const SplitAlgorithm algorithm("dot_split", dot_method());
  return algorithm;
}

}  // namespace opsel::dnn::cpu
