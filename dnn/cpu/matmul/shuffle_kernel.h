// Products so narrow that one vector holds several rows of the output. A few rows of a, and all of
// b, are loaded as they lie, and each term's factors are shuffled into their lanes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

inline constexpr int kMaxShuffleDepth = 8;
inline constexpr int kMaxShuffleLanes = 16;
// How many vectors of f32 the rows of a, and b, may span.
inline constexpr int kShuffledVectorsOfA = 2;
inline constexpr int kShuffledVectorsOfB = 4;

struct Shuffles {
  // For each term and lane, the factor's offset in elements.
  using Indices = std::array<std::array<std::int32_t, kMaxShuffleLanes>, kMaxShuffleDepth>;

  // The elements from the first to the last of this many rows of a.
  std::int64_t a_span(std::int64_t rows) const { return (rows - 1) * a_row_stride + a_row_span; }

  Indices of_a;
  Indices of_b;
  std::int64_t rows;  // In one vector.
  std::int64_t columns;
  std::int64_t a_row_stride;  // These three count elements.
  std::int64_t a_row_span;
  std::int64_t b_span;
};

// `count` products of this many rows, each into a dense matrix. `next` counts bytes.
struct ShuffleRun {
  template <class Byte>
  struct Matrices {
    Byte* data;
    std::int64_t next;
  };

  std::int64_t count;
  std::int64_t rows;
  Matrices<const std::byte> a;
  Matrices<const std::byte> b;
  Matrices<std::byte> out;
  // The sums can be finished on their way out: times alpha plus a value for each lane, then rounded
  // to the type of a.
  const float* added = nullptr;  // Null skips alpha too.
  float alpha = 1;
  bool rounds = false;
};

using ShuffleKernel = void (*)(const Shuffles&, const ShuffleRun&);

ShuffleKernel shuffle_kernel(Isa isa, DType dtype, std::int64_t depth);

}  // namespace opsel::dnn::cpu
