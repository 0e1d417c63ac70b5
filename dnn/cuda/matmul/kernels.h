// Our own kernels for products. Each block computes one tile of one product, summing in the order
// of the depth, so a row's bits depend on nothing else in the launch.
#pragma once

#include <cstdint>

#include "dnn/cuda/matmul/products.h"

namespace opsel::dnn::cuda {

inline constexpr int kShortTile = 64;
inline constexpr int kTallTile = 128;

// The type that a product is summed in.
DType sum_type(const Product& product);

// One of the kernels that multiply, for one type.
struct TileKernel {
  // Plain multiply-adds, for every type.
  static TileKernel tiled(const Product& product) { return {false, sum_type(product), kShortTile}; }
  // Needs `fits_tensor_cores`.
  static TileKernel tensor_core(const Product& product, int tile_rows) {
    return {true, product[kA].dtype, tile_rows};
  }
  static bool fits_tensor_cores(const Product& product) { return is_half(product[kA].dtype); }
  static TileKernel best_for(const Product& product) {
    return fits_tensor_cores(product) ? tensor_core(product, kShortTile) : tiled(product);
  }

  void queue(const Products& products, void* stream) const;

  bool uses_tensor_cores;
  DType dtype;
  int tile_rows;
};

void queue_tensor_core(const Products& products, DType half, int tile_rows, void* stream);

// The epilogue alone, in short tiles. The products have no depth, and `a` holds their sums, or is
// null for zeros.
void queue_epilogue(const Products& products, DType sum, void* stream);

// For each product of a batch, writes its a, b and out pointers to three consecutive tables.
void queue_pointer_tables(const ProductView& first, const Batch& batch, void** tables,
                          void* stream);

}  // namespace opsel::dnn::cuda
