// Matmul's schedule: runs of whole products, or cells of each where they are too few.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "dnn/cpu/matmul/partial_sums.h"
#include "dnn/cpu/matmul/schedule.h"
#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// A problem as its method sees it.
struct Batch {
  Batch(const Problem& problem, bool is_transposed)
      : product(problem),
        weights(is_transposed ? kA : kB),
        work(product, problem.operands[kB].constant, problem.bytes()) {
    if (!product.batch.empty()) work.count = product.batch[-1];
    if (!is_transposed) return;
    // Packed weights are then read from their whole columns, as the rows of a.
    product.parts[kB] = work.unpanelled_b();
    transpose(product);
    for (Product::Offsets& strides : product.batch_strides) std::swap(strides[kA], strides[kB]);
    work.product = product;
    work.has_constant_weights = false;
    work.typical_rows = product.rows;
  }

  BatchedProduct product;
  Product::Part weights;  // The part that the problem's b has become.
  Work work;
};

class BatchPlan final : public Plan {
 public:
  BatchPlan(const Problem& problem, const Batch& batch, const Method& method, const Config& config,
            Builder& builder)
      : product_(batch.product),
        multiplier_(make_multiplier(method, batch.work, config, builder.machine())),
        origins_(product_),
        sharing_(config, builder.machine(),
                 static_cast<double>(product_.count()) * multiplier_->cost.of(product_)),
        grid_(Grid::cut(product_, product_.count(), *multiplier_, sharing_)),
        items_(product_.count() * grid_.cells()),
        tasks_(std::min(items_, sharing_.tasks)),
        scratch_(builder.reserve(multiplier_->scratch_bytes, sharing_.threads)),
        weights_batch_(problem.layout(kB).slice(0, product_.batch.size())),
        all_threads_(builder.machine().threads) {
    // From here on the batch's strides count bytes, and follow the packed copy.
    if (multiplier_->weights) {
      weights_.emplace(*multiplier_->weights);
    } else if (problem.operands[kB].constant) {
      const BatchedProduct given(problem);
      a_offset_ = weights_.emplace(given, builder.machine().isa).whole_columns_offset();
    }
    const Layout order =
        Layout::dense(DType::kU8, weights_batch_.shape).broadcast_to(product_.batch);
    for (int dim = 0; dim < product_.batch.size(); ++dim) {
      Product::Offsets& strides = product_.batch_strides[dim];
      strides = origins_.in_bytes(strides);
      if (weights_) strides[batch.weights] = order.strides[dim] * weights_->matrix_bytes();
    }
  }

  void exec(const Call& call) const override {
    if (items_ == 1) {
      Block block{{}, 0, product_.rows, 0, product_.columns, product_.depth};
      origins_.locate(call, {a_offset_}, block);
      return multiplier_->multiply(block, call.at(scratch_));
    }
    parallel_for(call.executor, sharing_.threads, tasks_, [&](std::int64_t task, int lane) {
      run(call, items_ * task / tasks_, items_ * (task + 1) / tasks_, call.at(scratch_, lane));
    });
  }

  std::optional<Packing> packing(int /*operand*/) const override {
    return weights_->packing(weights_batch_, all_threads_);
  }

 private:
  void run(const Call& call, std::int64_t item, std::int64_t end, std::byte* scratch) const {
    const Dims& batch = product_.batch;
    Block block{{}, 0, product_.rows, 0, product_.columns, product_.depth};
    if (!batch.empty()) block.next = product_.batch_strides[batch.size() - 1];
    for (const std::int64_t cells = grid_.cells(); item < end; item += block.count) {
      if (cells > 1) {
        grid_.place(item % cells, block);
      } else {
        block.count =
            std::min({multiplier_->most_products, end - item, batch[-1] - item % batch[-1]});
      }
      origins_.locate(call, product_.offsets(item / cells), block);
      block.origin[kA] += a_offset_;
      multiplier_->multiply(block, scratch);
    }
  }

  BatchedProduct product_;
  std::unique_ptr<const Multiplier> multiplier_;
  Origins origins_;
  Sharing sharing_;
  Grid grid_;
  std::int64_t items_;
  std::int64_t tasks_;
  Slot scratch_;
  std::optional<PackedWeights> weights_;
  std::int64_t a_offset_ = 0;  // In the packed copy, if that is a.
  Layout weights_batch_;
  int all_threads_;
};

class BatchAlgorithm : public ScheduledAlgorithm {
 public:
  using ScheduledAlgorithm::ScheduledAlgorithm;

  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const final {
    return std::make_unique<BatchPlan>(problem, Batch(problem, is_transposed()), method(), config,
                                       builder);
  }

 private:
  virtual bool is_transposed() const { return false; }
  Work work(const Problem& problem) const final { return Batch(problem, is_transposed()).work; }
};

// Works out the output's transpose, as that of b times that of a.
class TransposedAlgorithm final : public BatchAlgorithm {
 public:
  TransposedAlgorithm()
      : BatchAlgorithm(packed_method(), {"packed_transposed", packed_method().info().revision,
                                         OPSEL_DETERMINISTIC | OPSEL_CAPTURE_SAFE}) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    const Layout& out = problem.layout(kOut);
    if (out.shape[-2] == 1 || out.strides[-2] != 1) {
      return "the output's columns are not contiguous";
    }
    if (problem.operands[kB].constant && out.shape[-1] > PackedWeights::kFewColumns) {
      return "it reads packed weights only of a few columns";
    }
    return can_transpose(BatchedProduct(problem)) ? kAvailable
                                                  : "a and b cannot change places with these types";
  }
  // A single column is contiguous either way. Its rows then fill the vectors, which pays if they
  // need no transposition, or if they are too short for dot products.
  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    if (problem.layout(kOut).shape[-1] > 1) return true;
    const Layout& a = problem.layout(kA);
    const std::int64_t rows = a.shape[-2];
    const std::int64_t depth = a.shape[-1];
    const std::int64_t lanes = f32_lanes(machine.isa);
    if (a.strides[-2] == 1 && rows >= lanes) return true;
    // These types have no dot product to turn to. The wider they are, the fewer lanes they gain.
    if (!is_float(a.dtype) && !is_int8_product(a.dtype, problem.layout(kB).dtype)) {
      const std::int64_t size = size_of(a.dtype);
      return depth == 1 || (size <= 4 ? rows >= 4 : size == 8 && rows >= lanes / 2 && depth >= 12);
    }
    if (machine.isa >= Isa::kAvx512) {
      return depth > 4 &&
             (a.strides[-2] == 1 ? rows >= lanes / 2 : rows >= lanes && depth <= lanes);
    }
    // Without masks, ragged dot products cost more, and `tiny` takes the shortest of floats.
    const std::int64_t too_short = !is_f32_or_half(a.dtype) ? 4 : rows < lanes ? 8 : 6;
    return rows > 2 && depth > too_short && depth <= (rows < 2 * lanes ? 6 : 3) * lanes;
  }

 private:
  bool is_transposed() const override { return true; }
};

}  // namespace

const Algorithm& packed_matmul() {
  static const BatchAlgorithm algorithm(packed_method());
  return algorithm;
}

const Algorithm& packed_transposed_matmul() {
  static const TransposedAlgorithm algorithm;
  return algorithm;
}

const Algorithm& dot_matmul() {
  static const BatchAlgorithm algorithm(dot_method());
  return algorithm;
}

const Algorithm& shuffle_matmul() {
  static const BatchAlgorithm algorithm(shuffle_method());
  return algorithm;
}

const Algorithm& tiny_matmul() {
  static const BatchAlgorithm algorithm(tiny_method());
  return algorithm;
}

}  // namespace opsel::dnn::cpu
