#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "dnn/ops/matmul/product.h"

namespace opsel::dnn::cpu {

// A rectangle of a product's output, in each of `count` products that follow one another.
struct Block {
  // Each part's element (0, 0); for packed weights, the start of their matrix.
  std::array<std::byte*, Product::kParts> origin;
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t count = 1;
  Product::Offsets next{};  // Bytes to the next product; after the last, a hint to prefetch by.
  std::int64_t term = 0;    // The first of the `depth` terms that are summed.
};

// A part of a product with its strides in bytes.
struct Strided {
  Strided() = default;
  explicit Strided(const Product::Matrix& matrix)
      : dtype(matrix.dtype),
        is_read(matrix.is_read()),
        row_stride(matrix.row_stride * size_of(dtype)),
        column_stride(matrix.column_stride * size_of(dtype)) {}

  std::byte* at(std::byte* origin, std::int64_t row, std::int64_t column) const {
    return origin + row * row_stride + column * column_stride;
  }
  Strided transposed() const {
    Strided other = *this;
    std::swap(other.row_stride, other.column_stride);
    return other;
  }
  bool has_contiguous_rows() const { return column_stride == size_of(dtype); }
  bool has_contiguous_columns() const { return row_stride == size_of(dtype); }

  DType dtype = DType::kF32;
  bool is_read = false;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
};

}  // namespace opsel::dnn::cpu
