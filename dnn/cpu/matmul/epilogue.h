#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"
#include "dnn/cpu/matmul/block.h"

namespace opsel::dnn::cpu {

// The type in which products of this type of a are summed.
constexpr DType sum_type(DType a) {
  if (size_of(a) >= 4) return a;
  return is_half(a) ? DType::kF32 : DType::kI32;
}

// Raw sums of a rectangle of a block, with contiguous rows. Strides count bytes.
struct Sums {
  const std::byte* data;
  std::int64_t stride;
  std::int64_t next;  // To the same rectangle of the next product.
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
};

// Scales sums that are still in the first-level cache, adds the bias, activates, rounds and stores.
// The output's rows must be contiguous. It may read up to a vector past each row of the sums.
struct Epilogue {
  Epilogue(const Product& product, Isa isa);

  void apply(const Block& block, const Sums& sums) const { kernel(*this, block, sums); }

  // For a tile kernel that finishes by itself: beta * bias for one panel, padded to whole vectors.
  void make_added(const Block& block, std::int64_t column, std::int64_t columns, float* row) const {
    added_kernel(*this, bias.at(block.origin[Product::kBias], 0, column), columns, row);
  }

  double alpha;
  double beta;
  Activation activation;
  Strided bias;
  Strided a_scale;
  Strided b_scale;
  Strided out;
  DType sum;
  bool is_identity;  // The sums are the output as they stand.
  bool is_affine;    // Sums of f32 need only alpha, one row of bias and rounding.
  void (*added_kernel)(const Epilogue&, const std::byte*, std::int64_t, float*);
  void (*kernel)(const Epilogue&, const Block&, const Sums&);
};

}  // namespace opsel::dnn::cpu
