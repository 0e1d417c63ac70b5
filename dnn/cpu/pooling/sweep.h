// The work that one call of a vector kernel does. Algorithms cut a problem into sweeps in code that
// is compiled once, and only the loops of a sweep are compiled for each type and instruction set.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "dnn/core/dtype.h"
#include "dnn/ops/pooling/window.h"

namespace opsel::dnn::cpu::pooling {

// Kernels work on this many vectors at once, to hide latency and share the cost of their loops.
inline constexpr int kGroup = 4;

// How many positions lanes of 16 bits can tell apart.
inline constexpr std::int64_t kNarrowPositions = 1 << 14;

// Where one window is, or how far it is from another.
struct Offsets {
  std::int64_t from = 0;
  std::int64_t to = 0;        // In the values, and in the indices.
  std::int64_t position = 0;  // In the input's plane, counted from Operands::index_origin.
  std::int64_t row = 0;       // In Sweep::row_divisors.
  std::int64_t column = 0;    // In Sweep::column_divisors.

  [[gnu::always_inline]] Offsets operator+(const Offsets& other) const {
    return {from + other.from, to + other.to, position + other.position, row + other.row,
            column + other.column};
  }
  [[gnu::always_inline]] Offsets operator*(std::int64_t times) const {
    return {from * times, to * times, position * times, row * times, column * times};
  }
};

struct Loop {
  std::int64_t count = 1;
  Offsets step = {};
};

// What a sum multiplies its terms by, in both precisions so that no kernel converts it in a loop.
struct Weight {
  Weight() = default;
  explicit Weight(double value) : f64(value), f32(static_cast<float>(value)) {}

  double f64 = 1;
  float f32 = 1;
};

// One element of a window, relative to the first.
struct Tap {
  std::int64_t offset = 0;
  std::int64_t position = 0;
  Weight weight = {};
};

// What every kind of sweep has.
struct Operands {
  DType dtype = DType::kF32;
  const void* from = nullptr;
  void* to = nullptr;
  std::int64_t* indices = nullptr;
  std::int64_t index_origin = 0;
  // Set if results with indices may have missed a NaN: see nans.h.
  std::atomic<bool>* needs_mending = nullptr;
  Weight weight = {};
  double divisor = 1;
  std::uintptr_t readable_end = 0;  // Of `from`, if it has no gaps.
};

// For the kernels in which each lane has windows of its own.
struct Sweep : Operands {
  // Between two stages. A carrier of two vectors keeps its second `carrier_gap` lanes further on.
  void* carriers = nullptr;
  std::int64_t carrier_gap = 0;

  Offsets start = {};
  // Four loops, outermost first. A group takes its vectors from `grouped`, and a vector its
  // elements from `lanes`, which a group covers `chunk` of: if that is several vectors, they are
  // the group. Kernels fill a ragged end by repeating work, so `to` must not overlap `from`.
  Loop outer = {};
  Loop grouped = {};
  Loop lines = {};
  Loop lanes = {1, {.from = 1, .to = 1}};
  std::int64_t chunk = 0;
  Offsets ahead = {};  // How far to prefetch.

  // The window, as a list for the folds and as a length for the other kernels.
  std::span<const Tap> taps = {};
  std::int64_t kernel = 0;
  std::int64_t dilation = 1;
  // For slides, the steps along `grouped` that lead to real elements.
  std::int64_t real_begin = 0;
  std::int64_t real_end = 0;

  // Second stages of an average divide by the product of the two tables' entries.
  const float* row_divisors = nullptr;
  const float* column_divisors = nullptr;
};

struct SweepKernel {
  void (*run)(const Sweep&) = nullptr;
  std::int64_t lanes = 0;

  explicit operator bool() const { return run != nullptr; }
  // Runs the sweep's own loops.
  void operator()(Sweep& sweep) const {
    sweep.chunk = lanes;
    sweep.outer = {};
    run(sweep);
  }
  // Runs it over three loops whose order is free, outermost first, and groups whichever of them or
  // of the lanes repeats the least work.
  void operator()(Sweep& sweep, const std::array<Loop, 3>& loops) const;
};

// One vector of numbers that are as wide as a kernel's lanes.
struct alignas(64) Table {
  std::array<std::byte, 64> bytes;
};

// Neighbouring results of a row whose windows all lie in one vector of it, or in two.
struct Strip {
  // Its tables. Each of the two vectors has one: of its lanes' positions for a maximum, and of
  // their weights for a backward pass. Then come the results' divisors, and for each tap the lanes
  // that hold it. Where a window lacks that tap, a maximum repeats a lane and a sum has -1.
  enum : std::uint8_t { kSources = 0, kDivisors = 2, kTaps };

  Offsets start = {};
  std::int64_t gap = 0;     // To the second vector, or 0.
  std::int64_t stored = 0;  // Lanes to write. Any after its results are a later strip's to write.
  Loop repeats = {};        // Along the row.
  const Table* tables = nullptr;
};

// A few lines, which stay in the nearest cache while one strip after another is pooled.
struct StripSweep : Operands {
  std::span<const Strip> strips = {};
  Offsets start = {};
  Loop outer = {};
  Loop lines = {};
  Offsets ahead = {};  // How far to prefetch, except along repeats.
  bool prefetches_results = false;
  std::span<const Tap> rows = {};
  std::int64_t columns = 0;  // Taps along the row.
  std::int64_t row_length = 0;
  bool is_backward = false;
};

// Some rows of results in each of some dense planes. The kernel reads up to kShiftMargin elements
// around the rows that it needs. After a row shorter than a vector, it writes up to a vector more.
struct ShiftSweep : Operands {
  Axis height = {};
  Axis width = {};
  Offsets start = {};  // Of the first plane.
  std::int64_t planes = 0;
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
  Offsets ahead = {};  // Where prefetching starts, and how far it goes on for each vector.
  Offsets share = {};
};
inline constexpr std::int64_t kShiftMargin = 40;

// For the kernels that reduce one long window at a time.
struct WindowSweep : Operands {
  Offsets start = {};
  Loop outer = {};
  Loop inner = {};
  std::int64_t channels = 1;  // Neighbours in memory. If they are few, a vector holds `pixels`.
  std::int64_t pixels = 1;

  // Each row of a window is some steps of a whole vector, and then `rest` elements.
  std::span<const Tap> rows = {};
  Loop steps = {};
  std::int64_t rest = 0;
  // A piece of a window is short enough to be summed in f32, and to stay in the nearest cache.
  std::int64_t piece_rows = 1;
  std::int64_t piece_steps = 1;
  bool keeps_totals = false;  // Sums in f64: to add several pieces, or to round an integer.
  std::int64_t ahead = 0;     // How far to prefetch.
};

}  // namespace opsel::dnn::cpu::pooling
