#pragma once

#include <cstdint>
#include <cstdlib>

#include "dnn/core/plan.h"
#include "dnn/cuda/geometry.h"
#include "dnn/ops/pooling/pooling.h"

namespace opsel::dnn::cuda {

inline bool has_channels_last(const Pooling& pooling) {
  return pooling.channels > 1 && std::abs(pooling.image.channel) < std::abs(pooling.image.width);
}

// A thread for each output, or for each run of its channels. Runs need f32 or a half type.
void queue_pool_direct(const Pooling& pooling, bool in_runs, const Call& call);
void queue_average_backward(const Pooling& pooling, bool in_runs, const Call& call);

// A warp for each output: for large windows. Needs f32 or a half type.
void queue_pool_teams(const Pooling& pooling, const Call& call);

// How a dense channels-first input is cut into pieces that fit in shared memory: several whole
// planes, or for a large 2-D plane the rows that a band of output rows needs.
struct Bands {
  static constexpr std::int64_t kCapacity = 8192;

  std::int64_t planes = 1;
  std::int64_t output_rows = 0;  // 0 if nothing fits.
};
// Needs f32 or a half type.
void queue_pool_staged(const Pooling& pooling, const Bands& bands, const Call& call);

// Max pooling's backward pass needs a link for each element of the input, and then of `grad`.
using Link = std::uint32_t;
void queue_max_backward(const Pooling& pooling, Link* links, const Call& call);

}  // namespace opsel::dnn::cuda
