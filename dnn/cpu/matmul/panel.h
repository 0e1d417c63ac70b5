#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "dnn/cpu/copy_kernel.h"
#include "dnn/cpu/matmul/block.h"
#include "dnn/cpu/matmul/tile.h"

namespace opsel::dnn::cpu {

// Copies a strip of b into the order that tile kernels stream: step by step along the depth, with
// `group` neighbours of each column side by side, padded to whole groups and vectors. Padding that
// a kernel reads is zero.
class PanelPacker {
 public:
  PanelPacker(const Strided& b, DType type, const TileKernels& tiles, Isa isa);

  std::int64_t word_bytes() const { return word_; }
  std::int64_t step_bytes(std::int64_t columns) const {
    return ((columns + lanes_ - 1) & -lanes_) * word_;
  }
  std::int64_t steps(std::int64_t depth) const { return (depth + group_ - 1) >> (group_ / 2); }
  std::int64_t bytes(std::int64_t depth, std::int64_t columns) const {
    return steps(depth) * step_bytes(columns);
  }
  void pack(const std::byte* from, std::int64_t depth, std::int64_t columns, std::byte* to) const;
  // `count` strips that lie `next` bytes apart, into one panel after another.
  void pack_each(const std::byte* from, std::int64_t next, std::int64_t count, std::int64_t depth,
                 std::int64_t columns, std::byte* to) const {
    if (next == depth * b_.row_stride && (depth & (group_ - 1)) == 0) {
      return pack(from, depth * count, columns, to);
    }
    for (std::int64_t i = 0; i < count; ++i) {
      pack(from + i * next, depth, columns, to + i * bytes(depth, columns));
    }
  }

 private:
  Strided b_;
  std::int64_t group_;  // 1, 2 or 4.
  std::int64_t lanes_;
  std::int64_t word_;  // The bytes of one group.
  bool masks_;         // Without them, the kernels read the columns that pad a lone vector.
  CopyKernel copy_elements_;
  CopyKernel copy_groups_ = nullptr;  // Null where the strides do not allow it.
};

// A whole matrix of constant weights as one panel after another. Its form depends on nothing but
// their type and the instruction set, so one copy serves every product.
class PackedWeights {
 public:
  // So few columns would leave vectors nearly empty, so each is also stored whole, after the panel.
  static constexpr std::int64_t kFewColumns = 8;

  PackedWeights(const Product& product, Isa isa);

  std::string format() const;
  const TileKernels& tiles() const { return tiles_; }
  const PanelPacker& panels() const { return packer_; }
  // Where the panel that starts at this column lies.
  std::int64_t offset(std::int64_t column) const { return column * column_bytes_; }
  std::int64_t whole_columns_offset() const { return packer_.bytes(depth_, columns_); }
  std::int64_t matrix_bytes() const {
    const std::int64_t whole = columns_ > kFewColumns ? 0 : columns_ * depth_ * size_of(b_.dtype);
    return whole_columns_offset() + round_up(whole, 64);
  }
  // Packs the matrices at `batch`'s offsets from data[0], in row-major order, into data[1].
  Packing packing(const Layout& batch, int threads) const;

 private:
  Strided b_;
  const TileKernels& tiles_;
  PanelPacker packer_;
  CopyKernel copy_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t panel_;
  std::int64_t column_bytes_;
};

}  // namespace opsel::dnn::cpu
