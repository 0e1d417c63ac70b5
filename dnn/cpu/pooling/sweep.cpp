#include "dnn/cpu/pooling/sweep.h"

#include <utility>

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
  float least =
      sweep.lanes.count < lanes ? 2.0F * kGroup : waste(ceil_div(sweep.lanes.count, lanes));
  for (int i = 2; i >= 0; --i) {
    if (const float repeated = waste(loops[i].count); repeated < kWorthChanging * least) {
      least = repeated;
      grouped = i;
    }
  }

  sweep.grouped = grouped == kLanes ? Loop() : loops[grouped];
  sweep.chunk = grouped == kLanes ? kGroup * lanes : lanes;
  // The kernel has a loop on each side of the grouped one. Any others are run here.
  std::array<Loop, 3> left = loops;
  if (grouped != kLanes) left[grouped] = {};
  const auto take_innermost = [&](int after) {
    for (int i = 2; i > after; --i) {
      if (left[i].count > 1) return std::exchange(left[i], {});
    }
    return Loop();
  };
  sweep.lines = take_innermost(grouped == kLanes ? -1 : grouped);
  sweep.outer = take_innermost(-1);
  const Loop rest = take_innermost(-1);
  for (std::int64_t i = 0; i < rest.count; ++i, sweep.start = sweep.start + rest.step) run(sweep);
}

}  // namespace opsel::dnn::cpu::pooling
