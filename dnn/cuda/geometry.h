// The sizes and index arithmetic that plans and kernels share.
#pragma once

#include <array>
#include <cstdint>

#include "dnn/core/host_device.h"
#include "dnn/core/layout.h"

namespace opsel::dnn::cuda {

inline constexpr int kThreads = 256;  // In every block.
inline constexpr int kWarpSize = 32;
// A thread moves elements in runs of this many: 16 bytes or a multiple, for all but byte types.
inline constexpr int kRun = 8;
inline constexpr int kVectorBytes = 16;

// The length of a run that starts this far from the end.
OPSEL_HOST_DEVICE inline int run_length(std::int64_t left) {
  return left < kRun ? static_cast<int>(left) : kRun;
}

OPSEL_HOST_DEVICE inline bool is_aligned(const void* pointer, std::int64_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(pointer) & (bytes - 1)) == 0;
}

// One shape with the strides of `kCount` tensors.
template <int kCount>
struct Walk {
  using Offsets = std::array<std::int64_t, kCount>;

  static Walk over(const std::array<Layout, kCount>& layouts) {
    Walk walk;
    for (int dim = 0; dim < layouts[0].rank(); ++dim) {
      Offsets steps;
      for (int i = 0; i < kCount; ++i) steps[i] = layouts[i].strides[dim];
      walk.append(layouts[0].shape[dim], steps);
    }
    return walk;
  }

  void append(std::int64_t size, const Offsets& steps) {
    sizes[rank] = size;
    strides[rank++] = steps;
    count *= size;
  }

  // Of the element at this row-major position.
  OPSEL_HOST_DEVICE Offsets offsets(std::int64_t position) const {
    Offsets offsets{};
    for (int dim = rank - 1; dim >= 0; --dim) {
      const std::int64_t outer = dim == 0 ? 0 : position / sizes[dim];
      const std::int64_t index = position - outer * sizes[dim];
      for (int i = 0; i < kCount; ++i) offsets[i] += index * strides[dim][i];
      position = outer;
    }
    return offsets;
  }

  int rank = 0;
  std::int64_t count = 1;
  std::array<std::int64_t, kMaxRank> sizes{};
  std::array<Offsets, kMaxRank> strides{};
};

// A walk whose last dimension is cut into runs.
template <int kCount>
struct RunWalk {
  using Offsets = typename Walk<kCount>::Offsets;
  struct Place {
    Offsets offsets;
    std::int64_t position;  // Of the run's first element, in the whole walk.
    int length;
  };

  static RunWalk over(Walk<kCount> rows) {
    if (rows.rank == 0) rows.append(1, {});
    const std::int64_t length = rows.sizes[--rows.rank];
    rows.count = length == 0 ? 0 : rows.count / length;
    return {rows, length, ceil_div(length, kRun), rows.strides[rows.rank]};
  }

  OPSEL_HOST_DEVICE std::int64_t count() const { return rows.count * runs_per_row; }
  OPSEL_HOST_DEVICE Place place(std::int64_t run) const {
    const std::int64_t row = rows.rank == 0 ? 0 : run / runs_per_row;
    const std::int64_t first = (run - row * runs_per_row) * kRun;
    Offsets offsets = rows.offsets(row);
    for (int i = 0; i < kCount; ++i) offsets[i] += first * steps[i];
    return {offsets, row * row_length + first, run_length(row_length - first)};
  }

  Walk<kCount> rows;
  std::int64_t row_length;
  std::int64_t runs_per_row;
  Offsets steps;  // Within a run.
};

}  // namespace opsel::dnn::cuda
