#pragma once

#include <array>
#include <cstdint>

#include "dnn/core/operator.h"
#include "dnn/ops/matmul/product.h"

namespace opsel::dnn {

// Its roles are the parts of a Product.
const Operator& matmul_operator();

// A matmul problem as a batch of equal products.
struct BatchedProduct : Product {
  explicit BatchedProduct(const Problem& problem);

  std::int64_t count() const { return batch.product(); }
  // Of the product at this row-major position in the batch.
  Offsets offsets(std::int64_t position) const {
    Offsets offsets{};
    for (int dim = batch.size() - 1; dim >= 0; --dim) {
      const std::int64_t index = dim == 0 ? position : position % batch[dim];
      if (dim != 0) position /= batch[dim];
      for (int part = 0; part < kParts; ++part) offsets[part] += index * batch_strides[dim][part];
    }
    return offsets;
  }

  Dims batch;
  std::array<Offsets, kMaxRank - 2> batch_strides{};
};

}  // namespace opsel::dnn
