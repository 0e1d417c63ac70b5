#include "dnn/cpu/pooling/sweep.h"

#include "dnn/core/dims.h"

namespace opsel::dnn::cpu::pooling {
namespace {

float waste(std::int64_t count) {
  return static_cast<float>(round_up(count, kGroup)) / static_cast<float>(count);
}

}  // namespace

void SweepKernel::operator()(Sweep& sweep, const std::array<Loop, 3>& loops) const {
  // Neighbouring vectors, and then inner loops, make for fewer streams through memory.
  constexpr float kWorthChanging = 0.9F;
  constexpr int kLanes = 3;
  int grouped = kLanes;
  float least = sweep.lanes.count < kGroup * lanes ? 2.0F * kGroup
                                                   : waste(ceil_div(sweep.lanes.count, lanes));
  for (int i = 2; i >= 0; --i) {
    if (const float repeated = waste(loops[i].count); repeated < kWorthChanging * least) {
      least = repeated;
      grouped = i;
    }
  }

  sweep.grouped = grouped == kLanes ? Loop{kGroup, sweep.lanes.step * lanes} : loops[grouped];
  sweep.chunk = grouped == kLanes ? kGroup * lanes : lanes;
  // The kernel takes the innermost loop that is left, and the rest are run here.
  std::array<Loop, 3> left{};
  for (int i = 2, filled = 0; i >= 0; --i) {
    if (i != grouped && loops[i].count > 1) left[filled++] = loops[i];
  }
  sweep.lines = left[0];
  const Offsets start = sweep.start;
  for (std::int64_t i = 0; i < left[2].count; ++i) {
    for (std::int64_t j = 0; j < left[1].count; ++j) {
      sweep.start = start + left[2].step * i + left[1].step * j;
      run(sweep);
    }
  }
}

}  // namespace opsel::dnn::cpu::pooling
