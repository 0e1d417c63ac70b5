// How a matmul is shared between a cuBLAS call and our own kernels, which supply what it lacks.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "dnn/cuda/gpu_algorithm.h"
#include "dnn/cuda/matmul/gemm.h"
#include "dnn/ops/matmul/matmul.h"

namespace opsel::dnn::cuda {

// Why cuBLAS cannot multiply these factors, or nothing.
Availability factors_refusal(const Product& product, bool takes_int8);
// Whether a GEMM that adds to a copy of the bias in the output rounds only once.
bool can_prefill_bias(const Product& product);
// The product that writes that copy, with `queue_epilogue`.
ProductView bias_prefill(ProductView view);

class GemmSteps {
 public:
  enum class Library : std::uint8_t { kClassic, kLt };
  // Queues the library's call for a batch that starts at `first`. It returns false, having queued
  // nothing, if it cannot take those pointers; one of our own kernels then does the whole job.
  using Multiply = std::function<bool(const Call& call, const ProductView& first)>;

  static Availability refusal(const Problem& problem, Library library);
  // Needs a problem that is not refused.
  GemmSteps(const Problem& problem, Library library);

  // What the library is to compute. Its output is the problem's, or sums in the workspace.
  const Gemm& gemm() const { return gemm_; }
  GemmTypes types() const { return {product_[kA].dtype, target_[kOut].dtype, math_}; }
  const ProductView& target() const { return target_; }
  const Batch& batch() const { return target_batch_; }
  const void* alpha() const { return alpha_.data(); }
  const void* beta() const { return beta_.data(); }
  MathMode math() const { return math_; }
  bool fuses_bias() const { return fuses_bias_; }
  Activation fused_activation() const { return fused_activation_; }

  bool has_one_batch_stride() const;
  // The distance between a part's matrices, in elements. Needs `has_one_batch_stride`.
  std::int64_t batch_stride(Product::Part part) const { return target_batch_.strides[0][part]; }
  // The largest power of two, up to 16, that divides the bytes between any two of them.
  std::int64_t batch_alignment(Product::Part part) const;

  PlanPtr plan(const Gpu& gpu, Builder& builder, Multiply multiply) const;

 private:
  bool can_write_output() const;
  void aim_at_sums();
  void queue(const Call& call, Slot sums, const Multiply& multiply) const;

  BatchedProduct product_;
  MathMode math_;
  Batch batch_;
  ProductView target_;
  Batch target_batch_;
  Gemm gemm_{};
  bool is_via_sums_ = false;
  bool prefills_bias_ = false;
  bool fuses_bias_ = false;
  Activation fused_activation_ = Activation::kNone;
  std::vector<std::byte> alpha_;
  std::vector<std::byte> beta_;
};

// Whether a, b and out all start at multiples of `bytes`.
bool is_aligned(const ProductView& view, std::int64_t bytes);

}  // namespace opsel::dnn::cuda
