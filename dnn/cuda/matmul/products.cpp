#include "dnn/cuda/matmul/products.h"

#include "dnn/ops/matmul/matmul.h"
#include "dnn/ops/matmul/segment.h"

namespace opsel::dnn::cuda {

ProductView::ProductView(const Product& product, Data data)
    : rows(product.rows), columns(product.columns), depth(product.depth) {
  for (int part = 0; part < kParts; ++part) {
    const Product::Matrix& matrix = product.parts[part];
    void* pointer = matrix.is_read() && !data.empty() ? data[matrix.operand] : nullptr;
    parts[part] = {static_cast<std::byte*>(pointer), matrix.row_stride, matrix.column_stride,
                   matrix.dtype};
  }
}

Segments::Segments(const SegmentedProduct& product)
    : dtype(product.ptr_dtype),
      stride(product.ptr_stride),
      count(product.segments),
      length(product.is_gradient ? product.depth : product.rows),
      cuts_depth(product.is_gradient),
      segment_steps(product.segment_strides),
      start_steps(product.start_strides) {}

Batch batch_of(const BatchedProduct& product) {
  Batch batch;
  for (int dim = 0; dim < product.batch.size(); ++dim) {
    batch.append(product.batch[dim], product.batch_strides[dim]);
  }
  return batch;
}

std::int64_t Products::tiles(int tile_rows) const {
  if (kind == Kind::kTable) return table_tiles;
  if (kind == Kind::kBatch) return batch.count * whole.tiles(tile_rows);
  if (segments.cuts_depth) return segments.count * whole.tiles(tile_rows);
  return (segments.length / tile_rows + segments.count + 1) * whole.tiles_across();
}

}  // namespace opsel::dnn::cuda
