#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/cpu/copy_kernel.h"
#include "dnn/cpu/matmul/activation_kernel.h"
#include "dnn/cpu/matmul/block.h"
#include "dnn/cpu/matmul/finish_kernel.h"

namespace opsel::dnn::cpu {

// The type in which products of this type of a are summed.
constexpr DType sum_type(DType a) {
  if (size_of(a) >= 4) return a;
  return is_half(a) ? DType::kF32 : DType::kI32;
}

// Raw sums of a rectangle of a block, with contiguous rows. Strides count bytes.
struct Sums {
  std::byte* data;
  std::int64_t stride;
  std::int64_t next;  // To the same rectangle of the next product.
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
};

// Scales sums that are still in the first-level cache, adds the bias, activates, rounds and stores.
// The output's rows must be contiguous. It may read up to a vector past each row of the sums.
class Epilogue {
 public:
  Epilogue(const Product& product, DType sum, Isa isa);
  Epilogue(const Product& product, Isa isa)
      : Epilogue(product, sum_type(product[Product::kA].dtype), isa) {}

  void apply(const Block& block, const Sums& sums) const;
  // For a tile kernel that finishes by itself: beta * bias as f32, padded to whole vectors.
  void make_added(const Block& block, std::int64_t column, std::int64_t columns,
                  std::byte* row) const;

  double alpha;
  Strided bias;
  Strided out;
  DType sum;
  bool only_rounds;  // The sums need nothing but the output's type.
  bool is_identity;  // They are the output as they stand.
  bool is_affine;    // They are f32, and need only alpha, one row of bias and rounding.

 private:
  void activate_and_store(const Finish& finish) const;

  double beta_;
  bool has_relu_;
  Strided a_scale_;
  Strided b_scale_;
  DType activated_type_;
  ActivationKernel activate_;
  FinishKernel finish_;
  CopyKernel store_activated_ = nullptr;
  FinishKernel make_added_;
};

}  // namespace opsel::dnn::cpu
