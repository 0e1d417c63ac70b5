#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "dnn/cpu/matmul/panel.h"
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

dnnl::primitive_attr epilogue_of(const Product& product) {
  dnnl::post_ops steps;
  if (product.alpha != 1) {
    steps.append_eltwise(dnnl::algorithm::eltwise_linear, static_cast<float>(product.alpha), 0);
  }
  dnnl::primitive_attr attributes = onednn::attributes();
  attributes.set_post_ops(steps);
  return attributes;
}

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
        operands_{product[kA].operand, product[kB].operand, product[kOut].operand,
                  product[kBias].operand},
        threads_(builder.machine().threads),
        primitive_([&] { return descriptor(problem, product, builder.machine().isa); },
                   roles(product), builder) {
    // oneDNN keeps partial sums in the output, so a bias that may be the output is copied first.
    if (product[kBias].is_read() &&
        problem.layout(kBias).elements() == problem.layout(kOut).elements()) {
      bias_bytes_ = problem.layout(kBias).extent().size();
      bias_copy_ = builder.reserve(bias_bytes_);
    }
  }

  void exec(const Call& call) const override {
    std::array<void*, 4> arguments{};
    std::ranges::transform(operands_, arguments.begin(),
                           [&](int operand) { return operand < 0 ? nullptr : call.data[operand]; });
    if (auto& [a, b, out, bias] = arguments; bias == out) {
      bias = std::memcpy(call.at(bias_copy_), bias, bias_bytes_);
    }
    primitive_.run(call, arguments);
  }

  std::optional<Packing> packing(int /*operand*/) const override {
    return weights_->packing({}, threads_);
  }

 private:
  static std::vector<int> roles(const Product& product) {
    std::vector<int> roles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    if (product[kBias].is_read()) roles.push_back(DNNL_ARG_BIAS);
    return roles;
  }

  static dnnl::matmul::primitive_desc descriptor(const Problem& problem, const Product& product,
                                                 Isa isa) {
    const dnnl::memory::desc weights =
        problem.operands[kB].constant
            ? dnnl::memory::desc({product.depth, product.columns},
                                 onednn::type_of(product[kB].dtype), format_of(product, isa))
            : describe(problem, kB);
    const auto bias = product[kBias].is_read() ? describe(problem, kBias) : dnnl::memory::desc();
    return {onednn::engine(),     describe(problem, kA), weights, bias, describe(problem, kOut),
            epilogue_of(product), /*allow_empty=*/true};
  }

  std::optional<PackedWeights> weights_;
  std::array<int, 4> operands_;  // In the order of `roles`.
  int threads_;
  onednn::Primitive primitive_;
  Slot bias_copy_;
  std::int64_t bias_bytes_ = 0;
};

Availability check_int8(const Product& product) {
  if (!onednn::has_vnni()) return "oneDNN's int8 kernels saturate without VNNI";
  // Each of these sends the sums through f32, which is exact only up to 2^24.
  constexpr std::int64_t kExactDepth = 1024;
  if (product[kA].dtype == DType::kI8 && product.depth > kExactDepth) {
    return "oneDNN's i8 by i8 sums are inexact beyond a depth of 1024";
  }
  if (product[kBias].is_read() || product.alpha != 1 || product.is_scaled()) {
    return "oneDNN's int8 epilogues are inexact";
  }
  return kAvailable;
}

Availability check_strides(const Problem& problem) {
  for (int i = 0; i < problem.size(); ++i) {
    const Layout& layout = problem.operands[i].layout;
    if (problem.op->is_awkward(problem, i)) return "oneDNN needs contiguous rows or columns";
    if (std::ranges::any_of(layout.strides, [](std::int64_t stride) { return stride <= 0; })) {
      return "oneDNN needs positive strides";
    }
    if (problem.operands[i].role == kBias && !layout.is_dense()) return "oneDNN needs a dense bias";
    if (layout.extent().size() > INT32_MAX) return "oneDNN's offsets are not trusted past 2 GiB";
  }
  return kAvailable;
}

class OnednnMatmul final : public Algorithm {
 public:
  OnednnMatmul() : Algorithm({"onednn", onednn::revision(1)}) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override {
    if (const Availability library = onednn::is_usable(machine); !library.empty()) return library;
    const BatchedProduct product(problem);
    const DType a = product[kA].dtype;
    const DType b = product[kB].dtype;
    if (!is_f32_or_half(a) && !is_int8_product(a, b)) return "oneDNN lacks this type";
    if (product.depth == 0) return "oneDNN leaves the output unwritten when there is no sum";
    if (is_float(a) && product.depth > kStretch) return "oneDNN's sums drift at this depth";
    if (product.activation != Activation::kNone) {
      return "only our own kernels fuse activations";
    }
    if (product[kBias].is_read() && (product.alpha != 1 || product.beta != 1)) {
      return "oneDNN cannot scale around a bias";
    }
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
