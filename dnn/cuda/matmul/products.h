// The matrix products of one launch, and which tile of which product a block computes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dnn/cuda/geometry.h"
#include "dnn/ops/matmul/product.h"

namespace opsel::dnn {
struct BatchedProduct;
struct SegmentedProduct;
}  // namespace opsel::dnn

namespace opsel::dnn::cuda {

using enum Product::Part;

inline constexpr int kTileColumns = 128;

struct MatrixView {
  OPSEL_HOST_DEVICE std::int64_t offset(std::int64_t row, std::int64_t column) const {
    return row * row_stride + column * column_stride;
  }
  OPSEL_HOST_DEVICE void advance(std::int64_t elements) {
    if (data != nullptr) data += elements * size_of(dtype);
  }

  std::byte* data = nullptr;  // Null if it is absent or never read.
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  DType dtype = DType::kF32;
};

// A Product with its pointers.
struct ProductView {
  ProductView() = default;
  // `data` may be empty, for a view without pointers.
  ProductView(const Product& product, Data data);

  OPSEL_HOST_DEVICE const MatrixView& operator[](Product::Part part) const { return parts[part]; }
  OPSEL_HOST_DEVICE void advance(const Product::Offsets& steps, std::int64_t times = 1) {
    for (int part = 0; part < kParts; ++part) parts[part].advance(steps[part] * times);
  }
  OPSEL_HOST_DEVICE std::int64_t tiles_across() const { return ceil_div(columns, kTileColumns); }
  OPSEL_HOST_DEVICE std::int64_t tiles(int tile_rows) const {
    return ceil_div(rows, tile_rows) * tiles_across();
  }

  // Leaves the product that gives one tile of this one's output, or an empty one.
  OPSEL_HOST_DEVICE void narrow(std::int64_t tile, int tile_rows) {
    if (tile < 0 || tile >= tiles(tile_rows)) {
      rows = 0;
      return;
    }
    const std::int64_t row = tile / tiles_across() * tile_rows;
    const std::int64_t column = tile % tiles_across() * kTileColumns;
    for (int part = 0; part < kParts; ++part) {
      // Without a depth, `a` may hold sums that are shaped as the output is.
      const bool is_cut_across = part != kA || depth == 0;
      parts[part].advance(parts[part].offset(part == kB ? 0 : row, is_cut_across ? column : 0));
    }
    rows = rows - row < tile_rows ? rows - row : tile_rows;
    columns = columns - column < kTileColumns ? columns - column : kTileColumns;
  }

  std::array<MatrixView, kParts> parts;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  std::int64_t first_tile = 0;  // In a table: the tiles of the products before it.
};

// The last index in [0, count) whose key is at most `wanted`, or 0. It ends whatever the keys are.
template <class Key>
OPSEL_HOST_DEVICE std::int64_t last_at_most(std::int64_t count, std::int64_t wanted, Key key) {
  std::int64_t low = 0;
  while (count - low > 1) {
    const std::int64_t middle = low + (count - low) / 2;
    (key(middle) <= wanted ? low : count) = middle;
  }
  return low;
}

// A product that run-time offsets cut up. They are clamped as they are read, so bad ones give a
// wrong result but no access outside the operands.
struct Segments {
  Segments() = default;
  explicit Segments(const SegmentedProduct& product);

  OPSEL_HOST_DEVICE std::int64_t boundary(std::int64_t index) const {
    const std::int64_t value = dtype == DType::kI32
                                   ? static_cast<const std::int32_t*>(offsets)[index * stride]
                                   : static_cast<const std::int64_t*>(offsets)[index * stride];
    return value < 0 ? 0 : value < length ? value : length;
  }

  // Cuts the whole product down to one segment. Number `count` is the rows after the last offset.
  OPSEL_HOST_DEVICE void select(std::int64_t segment, ProductView& view) const {
    const std::int64_t start = boundary(segment);
    const std::int64_t end = segment == count ? length : boundary(segment + 1);
    (cuts_depth ? view.depth : view.rows) = end > start ? end - start : 0;
    if (segment == count) view.parts[kB].data = view.parts[kBias].data = nullptr;
    if (segment == count) view.depth = 0;
    view.advance(segment_steps, segment);
    view.advance(start_steps, start);
  }

  // Rows of tiles are numbered so that no running total is needed. A segment leaves at most one
  // number unused.
  OPSEL_HOST_DEVICE std::int64_t first_tile_row(std::int64_t segment, int tile_rows) const {
    return boundary(segment) / tile_rows + segment;
  }

  const void* offsets = nullptr;
  DType dtype = DType::kI64;
  std::int64_t stride = 1;
  std::int64_t count = 0;
  std::int64_t length = 0;  // Of the dimension that is cut.
  bool cuts_depth = false;
  Product::Offsets segment_steps{};
  Product::Offsets start_steps{};
};

// out = activation(alpha * scales * sums + beta * bias)
struct Epilogue {
  static Epilogue of(const Product& product) {
    return {product.alpha, product.beta, product.activation};
  }

  double alpha = 1;
  double beta = 1;
  Activation activation = Activation::kNone;
};

using Batch = Walk<kParts>;
Batch batch_of(const BatchedProduct& product);

struct Products {
  enum class Kind : std::uint8_t { kBatch, kSegments, kTable };

  // The blocks to launch.
  std::int64_t tiles(int tile_rows) const;

  // Sets `view` to the product that gives this tile. It has no rows if there is nothing to do.
  OPSEL_HOST_DEVICE void locate(std::int64_t tile, int tile_rows, ProductView& view) const {
    if (kind == Kind::kTable) {
      view = table[last_at_most(table_size, tile, [&](auto i) { return table[i].first_tile; })];
      return view.narrow(tile - view.first_tile, tile_rows);
    }
    view = whole;
    if (kind == Kind::kSegments && !segments.cuts_depth) {
      const auto first_tile = [&](std::int64_t segment) {
        return segments.first_tile_row(segment, tile_rows) * whole.tiles_across();
      };
      const std::int64_t segment = last_at_most(segments.count + 1, tile, first_tile);
      segments.select(segment, view);
      return view.narrow(tile - first_tile(segment), tile_rows);
    }
    const std::int64_t each = whole.tiles(tile_rows);
    kind == Kind::kBatch ? view.advance(batch.offsets(tile / each))
                         : segments.select(tile / each, view);
    view.narrow(tile % each, tile_rows);
  }

  Kind kind = Kind::kBatch;
  Epilogue epilogue = {};
  ProductView whole = {};  // The batch's first product, or the one that the segments cut up.
  Batch batch = {};
  Segments segments = {};
  const ProductView* table = nullptr;  // In device memory.
  std::int64_t table_size = 0;
  std::int64_t table_tiles = 0;
};

}  // namespace opsel::dnn::cuda
