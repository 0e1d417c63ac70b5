// The register-tile kernels under every packed product.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

// `count` tiles of sums += a @ b. Each sum takes its terms in order of depth, whatever the tile's
// size, so blocking and threading never change the bits. Strides and steps count bytes.
struct Tile {
  const std::byte* a;
  std::int64_t a_row_stride;
  std::int64_t a_step;  // From one group of the depth to the next.
  const std::byte* b;
  std::int64_t b_step;
  std::byte* sums;
  std::int64_t sums_stride;
  std::int64_t depth;
  std::int64_t last_lanes;  // The columns in the last vector.
  bool accumulate;          // Else the sums start at zero.

  // What to bring into the cache meanwhile: at each step, a line for each vector, `spread` apart.
  const std::byte* prefetch;
  std::int64_t prefetch_step;
  std::int64_t prefetch_spread;

  std::int64_t count;
  std::int64_t a_next;
  std::int64_t b_next;
  std::int64_t sums_next;
};

// The types of a and b as a kernel reads them. In the grouped forms b holds 32 bits for each
// column and step, made of neighbours along the depth.
enum class TileForm : std::uint8_t {
  kF32,
  kF64,
  kI32,
  kI64,
  kC64,
  kC128,
  kF32ByF16,
  kF32ByBF16,
  kF32ByBF16Pairs,
  kBF16ByBF16,  // This and the next need the native dot product.
  kBF16ByBF16Pairs,
  kU8ByI8Quads,
  kI8ByI8Quads,
};

inline constexpr int kTileRows = 6;
inline constexpr int kMaxTileVectors = 4;

struct TileKernels {
  using Kernel = void (*)(const Tile&);

  DType a_type = DType::kF32;
  DType b_type = DType::kF32;
  std::int64_t lanes = 0;  // The columns in a vector.
  std::int64_t panel = 0;  // The columns of the widest tile.
  std::int64_t group = 0;  // The depth of one step.
  // Whether `last_lanes` is honoured. If not, b and the sums must be padded to whole vectors.
  bool masks = false;
  // By the number of vectors, then of rows, each less one.
  std::array<std::array<Kernel, kTileRows>, kMaxTileVectors> kernels{};
};

const TileKernels& tile_kernels(Isa isa, TileForm form);

}  // namespace opsel::dnn::cpu
