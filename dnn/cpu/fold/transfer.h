#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dnn/core/layout.h"
#include "dnn/cpu/copy_kernel.h"

namespace opsel::dnn::cpu {

// Holds a tile of an operand whose type or strides the kernels do not take.
struct alignas(64) StagingBuffer {
  static constexpr std::int64_t kBytes = 32 << 10;
  static constexpr std::int64_t kSlack = 512;
  std::array<std::byte, kBytes + kSlack> bytes;
};

// Elements of an operand, and their places in a buffer. Strides count elements.
struct Box {
  struct Side {
    std::int64_t size;
    std::int64_t operand_stride;
    std::int64_t buffer_stride;
  };
  using Sides = std::array<Side, kMaxRank + 1>;

  // In the buffer's order, ending with a side that is contiguous there. Merges what it can.
  void add(Side inner) {
    if (rank > 0 && sides[rank - 1].size == 1) --rank;
    if (rank > 0 && sides[rank - 1].buffer_stride == inner.size * inner.buffer_stride) {
      Side& outer = sides[rank - 1];
      if (inner.size == 1) return;
      if (outer.operand_stride == inner.size * inner.operand_stride) {
        inner.size *= outer.size;
        --rank;
      }
    }
    if (inner.size == 1) inner.operand_stride = 1;
    sides[rank++] = inner;
  }

  Sides sides;
  int rank = 0;
};

// Copies between two to four contiguous rows and one run in which they take turns, either way.
// Returns how many columns it has done: none, for other strides.
using WeaveKernel = std::int64_t (*)(const MatrixCopy&);

// Moves boxes between an operand and a buffer. The buffer's type is the operand's, the exact type
// for it, or f32 if that holds all its values.
class Transfer {
 public:
  enum class Way : std::uint8_t { kGather, kScatter };

  Transfer(Isa isa, Way way, DType operand, DType buffer);

  // The box fits a StagingBuffer.
  void operator()(std::byte* operand, const Box& box, std::byte* buffer) const;

 private:
  struct Move;
  Move between(std::byte* operand, const Box& box, std::byte* buffer,
               std::int64_t buffer_size) const;
  void copy(Move move) const;
  void transpose(MatrixCopy rest) const;

  Way way_;
  std::int64_t operand_size_;
  std::int64_t buffer_size_;
  // These two keep the operand's type.
  CopyKernel copy_;
  WeaveKernel weave_;
  // Null when the types are equal.
  CopyKernel convert_;
};

// For contiguous rows of different types.
CopyKernel convert_kernel(Isa isa, DType from, DType to);
// Null for c128.
WeaveKernel weave_kernel(Isa isa, std::int64_t element_bytes);

}  // namespace opsel::dnn::cpu
