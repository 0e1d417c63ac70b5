// The interface between the plans of scans and reductions, which know no types, and their kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "dnn/core/device.h"
#include "dnn/ops/fold/fold.h"

namespace opsel::dnn::cpu {

// Which elements a kernel takes as contiguous: those along a line, or those across the lines.
enum class Direction : std::uint8_t { kAlong, kAcross };

// Kernels along a line mostly take so many elements at a time.
inline constexpr std::int64_t kFoldBlock = 512;

// Kernels across lines take so many rows at a time: as many streams as hardware prefetches well.
inline constexpr std::int64_t kFoldStrip = 16;

// Beyond this, memory idles while a transposed tile is worked on, and reading in place gains.
inline constexpr std::int64_t kCachedBytes = 12 << 20;

// The same stretch of several lines. Arrays are indexed by FoldRole.
struct Tile {
  std::array<void*, 3> data;
  // The strides, in elements, of whichever dimension is not contiguous.
  std::array<std::int64_t, 3> pitch;
  std::int64_t lines;
  std::int64_t length;
  // How many elements of each line came before.
  std::int64_t position = 0;
  bool exclusive = false;
  // Along lines only: they run from their highest address down to `data`.
  bool backward = false;
  // They come from memory, so that prefetching repays its instructions.
  bool is_distant = false;
};

// The state of each of several lines. Only kernels know its type. One made of two 8-byte parts lies
// in two planes, for the sake of vectors.
struct States {
  static constexpr std::int64_t kLargest = 24;
  static constexpr std::int64_t kMostLines = 1 << 30;

  std::byte* data;
  // These are narrow so that calls pass it in registers, which matters to short lines.
  std::int32_t capacity;
  std::int32_t first = 0;

  States from(std::int64_t line) const {
    return {data, capacity, static_cast<std::int32_t>(first + line)};
  }
  template <class T>
  T* plane(int index = 0) const {
    return reinterpret_cast<T*>(data + std::int64_t{8} * index * capacity) + first;
  }
};

// A panel is the lines that are worked on together. Kernels across lines may touch the states of a
// whole vector past the last line: those of a scan spoil them, and others leave them as good.
class PanelStates {
 public:
  static constexpr std::int64_t kLines = 1024;
  // More fit if their states are narrow, which they are if their results are.
  static constexpr std::int64_t lines_of(DType result) {
    return kLines * std::max<std::int64_t>(8 / size_of(result), 1);
  }

  States get() { return {bytes_.data(), kCapacity}; }

 private:
  static constexpr std::int64_t kCapacity = kLines + 64;
  alignas(64) std::array<std::byte, kCapacity * States::kLargest> bytes_;
};

struct StateFunctions {
  void (*reset)(States, std::int64_t lines);
  void (*copy)(States to, States from, std::int64_t lines);
  void (*merge)(States earlier, States later, std::int64_t lines);
  // Leaves the results in the first plane. That of a sum is divided by `divisor`.
  void (*finish)(States, std::int64_t lines, double divisor);
  // The first line from `line` on whose state may be an artefact of regrouping, or else `lines`.
  std::int64_t (*next_doubt)(States, std::int64_t line, std::int64_t lines);
};

// Takes in a tile: continues the states of its lines, and for a scan writes each running result.
using TileKernel = void (*)(const Tile&, States);

struct FoldKernels {
  // What the kernels read, and what those of a scan write.
  DType type;
  DType result_type;
  StateFunctions states;
  TileKernel along;
  TileKernel across;
  // Whether a line's elements may be taken in any order. It may always be cut into parts.
  bool may_reorder;
  // Of arithmetic for each element, roughly.
  double nanoseconds;
  // How many lines a vector of `across` holds.
  std::int64_t lanes = 1;
  // Tiles for `along` are cut only at multiples of this, so that the bits do not follow the cuts.
  std::int64_t block = 64;
  // May replace `along` for tiles up to this long. It groups in another way, so a plan keeps to
  // one.
  TileKernel along_short = nullptr;
  std::int64_t short_length = 0;

  TileKernel in(Direction direction) const {
    return direction == Direction::kAlong ? along : across;
  }
};

// The defining loop, over the exact type for this output. These two serve every problem.
FoldKernels loop_reduce_kernels(Fold fold, DType out);
FoldKernels loop_scan_kernels(Fold fold, DType out);

// Whether kernels for f32 and narrower will do. They round as f32 does, so they serve no wider
// output, nor sums of integers, which are exact.
constexpr bool is_single_precision(Fold fold, DType x, DType out) {
  const bool is_small_integer = is_integer(x) && size_of(x) < 4 && fold != Fold::kSum;
  return is_f32_or_half(out) && (is_f32_or_half(x) || is_small_integer);
}

enum class Use : std::uint8_t {
  kAny,
  kUncutAcross,  // Only `across`, and lines are cut into parts only if they may be reordered.
};

// The fastest ones: vectors, for all but complex logarithms.
FoldKernels reduce_kernels(Isa isa, Fold fold, DType x, DType out, Use use = Use::kAny);

}  // namespace opsel::dnn::cpu
