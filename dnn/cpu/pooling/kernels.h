#pragma once

#include <cstdint>

#include "dnn/core/device.h"
#include "dnn/cpu/pooling/sweep.h"
#include "dnn/ops/pooling/window.h"

namespace opsel::dnn::cpu::pooling {

enum class Reduction : std::uint8_t {
  kMaximum,
  kIndexedMaximum,
  kNarrowIndexedMaximum,  // For types of 16 bits, with twice the lanes.
  kSum,
  kPairedSum,  // For bf16, with twice the lanes. It only folds and walks.
};

// The vector kernels of one reduction and type. Those that it lacks are null.
//
// Pooling one axis at a time leaves partial results in between, as carriers: sums, or integers
// that are ordered as the elements are and may hold their positions too.
struct Kernels {
  std::int64_t lanes = 0;
  std::int64_t lane_bytes = 0;
  std::int64_t carrier_bytes = 0;
  std::int64_t positions = INT64_MAX;  // How many a carrier can tell apart.

  // These go from elements to results.
  SweepKernel fold = {};  // Over a list of taps.
  // For the commonest windows: see `walks`. It takes a list of rows, and walks along `lines`, in
  // blocks of `chunk`, with columns `dilation` apart.
  void (*walk)(const Sweep&) = nullptr;
  void (*lookup)(const StripSweep&) = nullptr;
  void (*shifts)(const ShiftSweep&) = nullptr;  // For the same windows as `walk`.
  void (*long_windows)(const WindowSweep&) = nullptr;
  void (*whole_planes)(const WindowSweep&) = nullptr;

  SweepKernel fold_in = {};    // Elements to carriers, over a list of taps.
  SweepKernel fold_out = {};   // Carriers to results, likewise.
  SweepKernel slide_in = {};   // Elements to carriers, with windows one step of `grouped` apart.
  SweepKernel slide_out = {};  // Carriers to results, likewise.
  SweepKernel along_out = {};  // Carriers to results, with windows along the lanes.
  // Fills whole vectors with the carrier that stands for padding. `count` is the carriers' gap too.
  void (*clear)(void* carriers, std::int64_t count) = nullptr;
};

// Whether the slides can pool along this axis.
inline bool slides(const Axis& axis) {
  return !axis.is_uneven && axis.stride == 1 && axis.dilation == 1 && axis.kernel >= kGroup;
}

// Whether `walk` can pool along this axis, given as many rows as the kernel is long.
inline bool walks(const Axis& axis) {
  return !axis.is_uneven && axis.dilation == 1 &&
         ((axis.kernel == 2 && axis.stride == 2) || (axis.kernel == 3 && axis.stride <= 2));
}

Kernels kernels_for(Isa isa, Reduction reduction, DType dtype);

}  // namespace opsel::dnn::cpu::pooling
