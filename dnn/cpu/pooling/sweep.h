// The work that one call of a vector kernel does. Algorithms cut a problem into sweeps in code that
// is compiled once, and only the loops of a sweep are compiled for each type and instruction set.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "dnn/core/dtype.h"

namespace opsel::dnn::cpu::pooling {

// Kernels work on this many vectors at once, to hide latency and share the cost of their loops.
inline constexpr int kGroup = 4;

// Where one window is, or how far it is from another.
struct Offsets {
  std::int64_t from = 0;
  std::int64_t to = 0;        // In the values, and in the indices.
  std::int64_t position = 0;  // In the input's plane, counted from Sweep::index_origin.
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

// Neighbouring results of a row whose windows all lie in one vector of it, or in two.
struct Strip {
  std::int64_t from = 0;
  std::int64_t gap = 0;  // To the second vector, or 0.
  std::int64_t to = 0;
  std::int64_t results = 0;
  // A vector of lane numbers for each tap. A window that is cut short repeats its last lane.
  const std::int16_t* lanes = nullptr;
};

struct Sweep {
  DType dtype = DType::kF32;
  const void* from = nullptr;
  void* to = nullptr;
  std::int64_t* indices = nullptr;
  std::int64_t index_origin = 0;

  Offsets start = {};
  // Four loops, outermost first. A group takes its vectors from `grouped`, and a vector its
  // elements from `lanes`, which a group covers `chunk` of. Kernels fill a ragged end by repeating
  // work, so `to` must not overlap `from`.
  Loop outer = {};
  Loop grouped = {};
  Loop lines = {};
  Loop lanes = {1, {.from = 1, .to = 1}};
  std::int64_t chunk = 0;
  std::int64_t ahead = 0;  // How far walks prefetch.

  // The window, as a list for the folds and as a length for the other kernels.
  std::span<const Tap> taps = {};
  std::int64_t kernel = 0;
  std::int64_t dilation = 1;
  // For slides, the steps along `grouped` that lead to real elements.
  std::int64_t real_begin = 0;
  std::int64_t real_end = 0;
  std::span<const Strip> strips = {};

  // Averages. Kernels that read carriers divide by the product of the two tables' entries.
  Weight weight = {};
  double divisor = 1;
  const float* row_divisors = nullptr;
  const float* column_divisors = nullptr;
};

using SweepFunction = void (*)(const Sweep&);

struct SweepKernel {
  SweepFunction run = nullptr;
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

}  // namespace opsel::dnn::cpu::pooling
