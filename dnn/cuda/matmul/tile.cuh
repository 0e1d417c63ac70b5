// What the product kernels share: finding a block's tile, cutting its factors into panels, and the
// epilogue.
#pragma once

#include "dnn/cuda/elements.cuh"
#include "dnn/cuda/matmul/kernels.h"

namespace opsel::dnn::cuda {

inline constexpr int kRunsAcross = kTileColumns / kRun;

OPSEL_DEVICE_OUT_OF_LINE void locate(const Products& products, std::int64_t block, int tile_rows,
                                     ProductView& tile) {
  products.locate(block, tile_rows, tile);
}

// Fills the shared `tile`, and says whether it has anything to compute.
OPSEL_DEVICE bool find_tile(const Products& products, std::int64_t block, int tile_rows,
                            ProductView& tile) {
  each_thread([&](int thread) {
    if (thread == 0) locate(products, block, tile_rows, tile);
  });
  return tile.rows > 0;
}

OPSEL_DEVICE Elements elements_of(const MatrixView& matrix) { return {matrix.data, matrix.dtype}; }

// A tile's a, or its b transposed: `size` by the depth. Panels of it are read in runs along
// whichever dimension is contiguous.
struct Factor {
  struct Piece {
    int side;  // Where the run starts in the panel.
    int k;
    std::int64_t offset;  // And in the matrix.
    std::int64_t stride;
    int length;  // 0 or less beyond the matrix's edge.
  };

  OPSEL_DEVICE static Factor a_of(const ProductView& tile) {
    return {elements_of(tile[kA]), tile[kA].row_stride, tile[kA].column_stride, tile.rows,
            tile.depth};
  }
  OPSEL_DEVICE static Factor b_of(const ProductView& tile) {
    return {elements_of(tile[kB]), tile[kB].column_stride, tile[kB].row_stride, tile.columns,
            tile.depth};
  }

  OPSEL_DEVICE bool runs_along_depth() const { return depth_stride == 1 || side_stride != 1; }

  // One run of the kSide by kDepth panel that starts at depth `start`.
  template <int kSide, int kDepth>
  OPSEL_DEVICE Piece piece(int run, std::int64_t start) const {
    const bool along = runs_along_depth();
    const int side = along ? run / (kDepth / kRun) : run % (kSide / kRun) * kRun;
    const int k = along ? run % (kDepth / kRun) * kRun : run / (kSide / kRun);
    const std::int64_t sides_left = size - side;
    const std::int64_t depth_left = depth - start - k;
    const bool is_inside = sides_left > 0 && depth_left > 0;
    return {side, k, side * side_stride + (start + k) * depth_stride, along ? depth_stride : 1,
            is_inside ? run_length(along ? depth_left : sides_left) : 0};
  }

  Elements elements;
  std::int64_t side_stride;
  std::int64_t depth_stride;
  std::int64_t size;
  std::int64_t depth;
};

template <class V>
OPSEL_DEVICE Run<V> load_row(const MatrixView& matrix, int row, int column, int length) {
  return load_run<V>(elements_of(matrix), matrix.offset(row, column), matrix.column_stride, length);
}

template <class V>
OPSEL_DEVICE V factor_as(double factor) {
  if constexpr (std::is_integral_v<V>) return static_cast<V>(static_cast<std::int64_t>(factor));
  return convert<V>(factor);
}

template <class Real>
OPSEL_DEVICE_OUT_OF_LINE Real activated(Activation activation, Real value) {
  return activate(activation, value);
}

// V is unsigned for integers, so that they wrap.
template <class V>
OPSEL_DEVICE V apply(Activation activation, V value, DType out) {
  if constexpr (std::is_integral_v<V>) {
    const bool is_negative = out != DType::kU8 && (value >> (8 * size_of(out) - 1) & 1) != 0;
    return is_negative ? 0 : value;
  } else if constexpr (kIsComplexType<V>) {
    return value;
  } else {
    return activated(activation, value);
  }
}

// Turns the sums of one run of a tile's row into outputs, if it lies in the tile.
template <class V>
OPSEL_DEVICE_OUT_OF_LINE void finish(const ProductView& tile, Epilogue epilogue, int row,
                                     int column, Run<V> values) {
  const int length = run_length(tile.columns - column);
  if (row >= tile.rows || length <= 0) return;
  if constexpr (std::is_integral_v<V>) {
    if (is_float(tile[kOut].dtype)) {
      const auto sums = convert_run<float>(convert_run<std::make_signed_t<V>>(values));
      return finish(tile, epilogue, row, column, sums);
    }
  }
  const V alpha = factor_as<V>(epilogue.alpha);
  OPSEL_UNROLL
  for (V& value : values) value = alpha * value;
  if constexpr (std::is_same_v<V, float>) {
    OPSEL_NO_UNROLL
    for (int part = kAScale; part <= kBScale; ++part) {
      if (tile.parts[part].data == nullptr) continue;
      const Run<V> scales = load_row<V>(tile.parts[part], row, column, length);
      OPSEL_UNROLL
      for (int i = 0; i < kRun; ++i) values[i] *= scales[i];
    }
  }
  if (tile[kBias].data != nullptr) {
    const V beta = factor_as<V>(epilogue.beta);
    const Run<V> biases = load_row<V>(tile[kBias], row, column, length);
    OPSEL_UNROLL
    for (int i = 0; i < kRun; ++i) values[i] = values[i] + beta * biases[i];
  }
  const MatrixView& out = tile[kOut];
  if (epilogue.activation != Activation::kNone) {
    OPSEL_UNROLL
    for (V& value : values) value = apply(epilogue.activation, value, out.dtype);
  }
  store_run(elements_of(out), out.offset(row, column), out.column_stride, length, values);
}

}  // namespace opsel::dnn::cuda
