// The register-tile kernels under every packed product.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

// Where a run of tiles finds one of its matrices. Both distances count bytes.
template <class Byte>
struct TileSpan {
  Byte* data;
  std::int64_t stride;  // From row to row; in b, from one step of the depth to the next.
  std::int64_t next;    // From tile to tile.
};

// A run of `count` tiles of a @ b. Each sum takes its terms in order of depth, whatever the tile's
// size, so blocking and threading never change the bits.
struct Tile {
  std::int64_t count;
  TileSpan<const std::byte> a;
  std::int64_t a_step;  // Bytes from one step of the depth to the next.
  TileSpan<const std::byte> b;
  std::int64_t b_panel;  // Bytes to the next panel, for a tile that spans several.
  std::int64_t depth;
  std::int64_t last_lanes;  // The columns in the last vector.

  TileSpan<const std::byte> from;  // Sums to go on from. With null data they start at zero.
  TileSpan<std::byte> to;
  // Sums of f32 can be finished on their way out: times alpha plus a row, then rounded.
  TileSpan<const std::byte> added;  // Null data skips alpha too.
  float alpha;
  DType to_type;

  // Two streams to bring into the cache meanwhile, a line of each at every step.
  TileSpan<const std::byte> prefetch;  // A stride of 0 turns them off.
  std::int64_t prefetch_gap;           // To the second stream.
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
  kF32ByBF16Pairs,  // This and the next two exist only beside the native dot product.
  kBF16ByBF16,
  kBF16ByBF16Pairs,
  kU8ByI8Quads,
  kI8ByI8Quads,
};

inline constexpr int kTileRows = 6;
// With one vector across, it takes this many rows to keep the multipliers busy.
inline constexpr int kNarrowTileRows = 12;
inline constexpr int kMaxTileVectors = 4;
inline constexpr int kMaxTileLanes = 16;

// A tile of so few rows has too few sums to keep the multipliers busy, unless it spans panels.
inline constexpr int kFlatTileRows = 3;

struct TileKernels {
  using Kernel = void (*)(const Tile&);

  bool reads_padding(std::int64_t columns) const { return !masks && columns < lanes; }
  bool can_store_f32_as(DType type) const {
    return type == DType::kBF16 ? rounds_to_bf16
                                : type == DType::kF32 || (type == DType::kF16 && rounds_to_f16);
  }

  DType a_type = DType::kF32;
  DType b_type = DType::kF32;
  std::int64_t lanes = 0;  // The columns in a vector.
  std::int64_t panel = 0;  // The columns of the widest tile.
  std::int64_t group = 0;  // The depth of one step.
  // Without masks, a tile of less than one vector reads a whole one of b and of `from`.
  bool masks = false;
  bool rounds_to_bf16 = false;  // Whether `to_type` may be this half type.
  bool rounds_to_f16 = false;
  // By the number of vectors, then of rows, each less one.
  std::array<std::array<Kernel, kNarrowTileRows>, kMaxTileVectors> kernels{};
  // By the number of rows, less one: the kernels that span whole panels, and how many they span.
  std::array<Kernel, kFlatTileRows> flat{};
  std::array<std::int64_t, kFlatTileRows> flat_panels{};
};

const TileKernels& tile_kernels(Isa isa, TileForm form);

inline std::int64_t f32_lanes(Isa isa) { return tile_kernels(isa, TileForm::kF32).lanes; }

}  // namespace opsel::dnn::cpu
