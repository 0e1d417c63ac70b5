#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "dnn/cpu/matmul/epilogue.h"
#include "dnn/cpu/matmul/panel.h"
#include "dnn/cpu/matmul/schedule.h"
#include "dnn/cpu/onednn.h"
#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn::cpu {
namespace {

using enum Product::Part;

// oneDNN wants equal ranks, and size 1 where an operand is broadcast.
dnnl::memory::desc describe(const Problem& problem, int role) {
  Layout layout = problem.layout(role);
  while (layout.rank() < problem.layout(kOut).rank()) layout.insert(0, 1, 0);
  return onednn::describe(layout);
}

// It can add a row of floats. But its activations lose NaN, its int8 epilogues are inexact, and it
// keeps partial sums in the output, which may be a larger bias.
bool finishes_by_itself(const Problem& problem, const Product& product) {
  if (product.alpha != 1 || product.activation != Activation::kNone || product.is_scaled()) {
    return false;
  }
  if (!product[kBias].is_read()) return true;
  const Layout& bias = problem.layout(kBias);
  return product.beta == 1 && is_float(bias.dtype) && bias.rank() == 1 && bias.strides[0] == 1 &&
         bias.elements() < problem.layout(kOut).elements();
}

// Our epilogue, as a pass over dense sums that oneDNN has left in the workspace.
class EpiloguePass {
 public:
  EpiloguePass(const Problem& problem, Builder& builder)
      : product_(problem),
        origins_(product_),
        epilogue_(product_, builder.machine().isa),
        layout_(Layout::dense(epilogue_.sum, problem.layout(kOut).shape)),
        sums_(builder.reserve(layout_.extent().size() + kWorkspaceAlignment)),
        threads_(builder.machine().threads_for(Cost().per_output *
                                               static_cast<double>(layout_.elements()))) {}

  const Layout& layout() const { return layout_; }
  std::byte* sums(const Call& call) const { return call.at(sums_); }

  void run(const Call& call) const {
    const std::int64_t stride = product_.columns * size_of(epilogue_.sum);
    const auto finish = [&](std::int64_t row, std::int64_t end, int /*lane*/) {
      for (Block block{}; row < end; row += block.rows) {
        block.row = row % product_.rows;
        block.rows = std::min<std::int64_t>({end - row, product_.rows - block.row, kTileRows});
        origins_.locate(call, origins_.in_bytes(product_.offsets(row / product_.rows)), block);
        epilogue_.apply(block, {sums(call) + row * stride, stride, 0, block.row, block.rows, 0,
                                product_.columns});
      }
    };
    parallel_ranges(call.executor, threads_, product_.count() * product_.rows, finish);
  }

 private:
  BatchedProduct product_;
  Origins origins_;
  Epilogue epilogue_;
  Layout layout_;
  Slot sums_;
  int threads_;
};

// oneDNN reads our own packed weights, so that one packed copy serves every algorithm.
std::optional<PackedWeights> packed_weights(const Problem& problem, const Product& product,
                                            Isa isa) {
  if (!problem.operands[kB].constant) return std::nullopt;
  return PackedWeights(product, isa);
}

// Its formats match our panels where neither side pads: they block the depth by 16 steps.
dnnl::memory::format_tag format_of(const Product& product, Isa isa) {
  using enum dnnl::memory::format_tag;
  const TileKernels& tiles = PackedWeights(product, isa).tiles();
  if (product.columns % tiles.panel != 0 || product.depth % (16 * tiles.group) != 0) return undef;
  const std::array wide = {BA16a64b, BA16a64b2a, BA16a64b4a};
  const std::array narrow = {BA16a16b, BA16a16b2a, BA16a16b4a};
  return tiles.panel == 64   ? wide[tiles.group / 2]
         : tiles.panel == 16 ? narrow[tiles.group / 2]
                             : undef;
}

class OnednnPlan final : public Plan {
 public:
  OnednnPlan(const Problem& problem, const Product& product, Builder& builder)
      : weights_(packed_weights(problem, product, builder.machine().isa)),
        pass_(finishes_by_itself(problem, product)
                  ? std::nullopt
                  : std::make_optional<EpiloguePass>(problem, builder)),
        out_(product[kOut].operand),
        bias_(pass_ ? -1 : product[kBias].operand),
        threads_(builder.machine().threads),
        primitive_([&] { return descriptor(problem, product, builder.machine().isa); }, roles(),
                   builder) {}

  void exec(const Call& call) const override {
    const std::array<void*, 4> arguments = {call.data[kA], call.data[kB],
                                            pass_ ? pass_->sums(call) : call.data[out_],
                                            bias_ < 0 ? nullptr : call.data[bias_]};
    primitive_.run(call, arguments);
    if (pass_) pass_->run(call);
  }

  std::optional<Packing> packing(int /*operand*/) const override {
    return weights_->packing({}, threads_);
  }

 private:
  std::vector<int> roles() const {
    std::vector<int> roles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    if (bias_ >= 0) roles.push_back(DNNL_ARG_BIAS);
    return roles;
  }

  dnnl::matmul::primitive_desc descriptor(const Problem& problem, const Product& product,
                                          Isa isa) const {
    const dnnl::memory::desc weights =
        problem.operands[kB].constant
            ? dnnl::memory::desc({product.depth, product.columns},
                                 onednn::type_of(product[kB].dtype), format_of(product, isa))
            : describe(problem, kB);
    const auto bias = bias_ < 0 ? dnnl::memory::desc() : describe(problem, kBias);
    const auto out = pass_ ? onednn::describe(pass_->layout()) : describe(problem, kOut);
    return {onednn::engine(),     describe(problem, kA), weights, bias, out,
            onednn::attributes(), /*allow_empty=*/true};
  }

  std::optional<PackedWeights> weights_;
  std::optional<EpiloguePass> pass_;
  int out_;  // The indices of operands.
  int bias_;
  int threads_;
  onednn::Primitive primitive_;
};

Availability check_int8(const Product& product) {
  if (!onednn::has_vnni()) return "oneDNN's int8 kernels saturate without VNNI";
  // This sends the sums through f32, which is exact only up to 2^24.
  constexpr std::int64_t kExactDepth = 1024;
  if (product[kA].dtype == DType::kI8 && product.depth > kExactDepth) {
    return "oneDNN's i8 by i8 sums are inexact beyond a depth of 1024";
  }
  if (product.is_scaled() && product.depth > kStretch) {
    return "oneDNN's i32 sums could wrap before they are scaled";
  }
  return kAvailable;
}

Availability check_strides(const Problem& problem) {
  for (const int role : {kA, kB, kOut}) {
    const Layout& layout = problem.layout(role);
    if (problem.op->is_awkward(problem, problem.find(role)))
      return "oneDNN needs contiguous rows or columns";
    if (std::ranges::any_of(layout.strides, [](std::int64_t stride) { return stride <= 0; })) {
      return "oneDNN needs positive strides";
    }
    // The output's sums may be twice its size.
    if (layout.extent().size() > (role == kOut ? INT32_MAX / 2 : INT32_MAX)) {
      return "oneDNN's offsets are not trusted past 2 GiB";
    }
  }
  return kAvailable;
}

class OnednnMatmul final : public Algorithm {
 public:
  OnednnMatmul() : Algorithm({"onednn", onednn::revision(2)}) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    if (const Availability library = onednn::is_usable(machine); !library.empty()) return library;
    const BatchedProduct product(problem);
    const DType a = product[kA].dtype;
    const DType b = product[kB].dtype;
    if (!is_f32_or_half(a) && !is_int8_product(a, b)) return "oneDNN lacks this type";
    if (product.depth == 0) return "oneDNN leaves the output unwritten when there is no sum";
    if (is_float(a) && product.depth > kStretch) return "oneDNN's sums drift at this depth";
    if (is_half(a) && onednn::has_amx() && product.depth % 32 != 0) {
      return "oneDNN's AMX kernels may spread a NaN across rows at this depth";
    }
    if (is_integer(a)) {
      if (const Availability int8 = check_int8(product); !int8.empty()) return int8;
    }
    if (problem.operands[kB].constant &&
        (!product.batch.empty() ||
         format_of(product, machine.isa) == dnnl::memory::format_tag::undef)) {
      return "oneDNN reads packed weights only as one matrix of whole blocks";
    }
    return check_strides(problem);
  }

  // Our kernels reach the peak of the instructions that they have. They have no AMX, and no VNNI
  // on the processors that lack the bf16 dot product.
  bool is_preferred(const Problem& problem, const Machine& machine) const override {
    const DType a = problem.layout(kA).dtype;
    if (problem.layout(kOut).shape[-2] < 32) return false;
    if (is_integer(a)) return onednn::has_amx() || machine.isa < Isa::kAvx512Bf16;
    return a == DType::kBF16 && onednn::has_amx();
  }

  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    return std::make_unique<OnednnPlan>(problem, BatchedProduct(problem), builder);
  }
};

}  // namespace

const Algorithm& onednn_matmul() {
  static const OnednnMatmul algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
