#pragma once

#include <array>
#include <cstdint>

#include "dnn/ops/fold/fold.h"

namespace opsel::dnn {

// cumsum, cumprod, cummax, cummin or logcumsumexp.
const Operator& scan_operator(Fold fold);

// A scan problem as independent lines of one length. Arrays are indexed by FoldRole; a scan without
// indices has zeros there. In the canonical form the axis is the last dimension.
struct Scan {
  explicit Scan(const Problem& problem);

  std::int64_t count() const { return lines[kFoldOut].elements(); }
  DType dtype(FoldRole role) const { return lines[role].dtype; }

  Fold fold;
  bool exclusive = false;
  bool reverse = false;
  std::int64_t length = 1;
  // The strides along the axis, whatever the direction.
  std::array<std::int64_t, 3> steps{};
  // Where the lines start: the other dimensions, merged, in the memory order of `out`.
  std::array<Layout, 3> lines;
};

}  // namespace opsel::dnn
