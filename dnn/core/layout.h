#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "dnn/core/dims.h"
#include "dnn/core/dtype.h"

namespace opsel::dnn {

// Bytes relative to the element at index zero. `begin` is negative under negative strides.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t size() const { return end - begin; }
};

// Where a tensor's elements lie. Strides count elements.
struct Layout {
  DType dtype = DType::kF32;
  Dims shape;
  Dims strides;

  // These refuse a shape that is too large.
  static Layout dense(DType dtype, const Dims& shape);
  // `order` lists the dimensions from the outermost in memory to the innermost.
  static Layout dense_in_order(DType dtype, const Dims& shape, const Dims& order);
  static Layout transposed(DType dtype, const Dims& shape);
  static Layout channels_last(DType dtype, const Dims& shape);

  int rank() const { return shape.size(); }
  std::int64_t elements() const { return shape.product(); }
  Extent extent() const;
  // The offset in elements of the element at this row-major position.
  std::int64_t offset_of(std::int64_t position) const;
  // The dimensions, from the largest stride to the smallest.
  Dims memory_order() const;

  // Ignores the strides that no index multiplies.
  bool has_strides_of(const Layout& other) const;
  bool is_dense() const { return has_strides_of(dense(dtype, shape)); }

  // With NumPy's rules: missing and size-1 dimensions get stride 0.
  Layout broadcast_to(const Dims& target) const;
  // Each dimension of stride 0 cut to size 1.
  Layout without_broadcast() const;
  Layout slice(int first, int last) const {
    return {dtype, shape.slice(first, last), strides.slice(first, last)};
  }
  void insert(int dim, std::int64_t size, std::int64_t stride) {
    shape.insert(dim, size);
    strides.insert(dim, stride);
  }
  void erase(int dim) {
    shape.erase(dim);
    strides.erase(dim);
  }

  // Refuses negative sizes and sizes or strides past the limit, then gives the strides that no
  // index multiplies their dense values, so that equal layouts compare equal.
  void normalise();

  bool operator==(const Layout&) const = default;
};

// As in problem text: "bf16:768x3072:t".
void append(std::string& text, const Layout& layout);

// For layouts of one shape: drops the size-1 dimensions in [first, last), and merges neighbours
// there that every layout walks with one stride. Returns the new `last`.
int merge_dimensions(std::span<Layout* const> layouts, int first, int last);

}  // namespace opsel::dnn
