#pragma once

#include <cstdint>

#include "dnn/ops/fold/fold.h"

namespace opsel::dnn {

// sum, prod, amax, amin or logsumexp.
const Operator& reduce_operator(Fold fold);
const Operator& mean_operator();

// A reduction problem as independent lines of one shape, each of which gives an output element.
// In the canonical form x has the dimensions of `lines`, then those of `line`.
struct Reduction {
  explicit Reduction(const Problem& problem);

  std::int64_t count() const { return lines.elements(); }
  std::int64_t length() const { return line.elements(); }

  Fold fold;
  // A sum that is then divided by the length.
  bool is_mean;
  // Where the lines start in x: the kept dimensions, merged, in the memory order of x.
  Layout lines;
  // Where their results go.
  Layout out;
  // The reduced dimensions, merged: at least one. Their order is the caller's, which defines the
  // result; an algorithm that regroups anyway may `sort_and_merge` them.
  Layout line;
};

}  // namespace opsel::dnn
