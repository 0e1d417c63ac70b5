#pragma once

#include <cstdint>

#include "dnn/cuda/copy.h"
#include "dnn/cuda/matmul/products.h"

namespace opsel::dnn::cuda {

// Lists unrelated products in device memory, for one launch.
class ProductTable {
 public:
  static std::int64_t bytes_for(std::int64_t count) {
    return count * std::int64_t{sizeof(ProductView)};
  }

  ProductTable(std::byte* memory, int tile_rows, void* stream)
      : upload_(memory, stream),
        tile_rows_(tile_rows),
        products_{.kind = Products::Kind::kTable, .table = reinterpret_cast<ProductView*>(memory)} {
  }

  void add(ProductView view) {
    if (view.tiles(tile_rows_) == 0) return;
    view.first_tile = products_.table_tiles;
    upload_.push(view);
    products_.table_tiles += view.tiles(tile_rows_);
    ++products_.table_size;
  }

  const Products& finish(const Epilogue& epilogue) {
    upload_.flush();
    products_.epilogue = epilogue;
    return products_;
  }

 private:
  Upload upload_;
  int tile_rows_;
  Products products_;
};

}  // namespace opsel::dnn::cuda
