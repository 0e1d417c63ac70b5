// Max pooling's backward pass for planes that were halved, with vectors across the channels.
#pragma once

#include <cstdint>

#include "dnn/core/device.h"
#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {

// Windows of 2 or 3 with a stride of 2, guessed from the sizes. The index of gradient i is expected
// to lie among the three results from first(i). The first two of those are pair i.
struct Halving {
  explicit Halving(const Axis& axis)
      : gradients(axis.output), results(axis.input), padding(results <= 2 * gradients ? 1 : 0) {}

  std::int64_t first(std::int64_t i) const { return 2 * i - padding; }
  std::int64_t pairs() const { return ceil_div(results + padding, 2); }
  bool has_result(std::int64_t place) const { return place >= 0 && place < results; }

  std::int64_t gradients;
  std::int64_t results;
  std::int64_t padding;
};

// Writes some pairs of one image's rows. Returns false, with wrong results, if an index that these
// rows vouch for lies elsewhere. All the pairs together vouch for every index.
using GatherKernel = bool (*)(const Pooling& pooling, const Pointers& data, std::int64_t image,
                              Range pairs);

// For f32 and the halves, with at least as many channels as a vector has lanes of f32.
GatherKernel gather_kernel(Isa isa, DType dtype);

}  // namespace opsel::dnn::cpu::pooling
