#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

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

// The order and blocking of dimensions, which is all that tells two of its formats apart.
std::string format_of(const dnnl::memory::desc& layout) {
  return concat("onednn/", join(layout.get_strides(), "x"), "/", join(layout.get_inner_blks(), "x"),
                "/", join(layout.get_inner_idxs(), "x"), "/", layout.get_size());
}

class OnednnPlan final : public Plan {
 public:
  OnednnPlan(const Problem& problem, const Product& product, Builder& builder)
      : weights_(describe(problem, kB)),
        operands_{product[kA].operand, product[kB].operand, product[kOut].operand,
                  product[kBias].operand},
        threads_(builder.machine().threads),
        primitive_([&] { return descriptor(problem, product); }, roles(product), builder) {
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
    const dnnl::memory::desc& packed = primitive_.layout_of(DNNL_ARG_WEIGHTS);
    return Packing{
        format_of(packed), static_cast<std::int64_t>(packed.get_size()),
        [this, &packed](const Call& call) { onednn::reorder(weights_, packed, call, threads_); }};
  }

 private:
  static std::vector<int> roles(const Product& product) {
    std::vector<int> roles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    if (product[kBias].is_read()) roles.push_back(DNNL_ARG_BIAS);
    return roles;
  }

  dnnl::matmul::primitive_desc descriptor(const Problem& problem, const Product& product) const {
    const dnnl::memory::desc weights =
        problem.operands[kB].constant
            ? dnnl::memory::desc(weights_.get_dims(), weights_.get_data_type(),
                                 dnnl::memory::format_tag::any)
            : weights_;
    const auto bias = product[kBias].is_read() ? describe(problem, kBias) : dnnl::memory::desc();
    return {onednn::engine(),     describe(problem, kA), weights, bias, describe(problem, kOut),
            epilogue_of(product), /*allow_empty=*/true};
  }

  dnnl::memory::desc weights_;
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
    if (product.activation != Activation::kNone) {
      return "oneDNN's activations lose NaN or infinity";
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
    return check_strides(problem);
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
