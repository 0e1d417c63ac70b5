#include "dnn/cpu/fold/tiling.h"

#include <bit>
#include <cstdlib>

namespace opsel::dnn::cpu {
namespace {

using Needs = Tiling::Needs;

// A panel's fixed costs vanish beside so many elements.
constexpr std::int64_t kPanelElements = 8192;
// Threads that write neighbouring lines must not share cache lines. Nor may they part the vectors
// that a scan's kernels judge together, or the bits would follow the thread count.
constexpr std::int64_t kColumnGranule = 32;

// Kernels group up to so many elements of a line.
std::int64_t unit_of(const Needs& needs) {
  return needs.direction == Direction::kAcross ? kFoldStrip : needs.block;
}

// Half the buffer leaves room in the L1 cache for the operands that stream through it, but
// transposed tiles must be large.
std::int64_t capacity(const Needs& needs, bool transposes) {
  return StagingBuffer::kBytes / (transposes ? 1 : 2) / needs.element_bytes;
}

// A power of two, so that tiles part a row where threads may.
std::int64_t most_lines(const Needs& needs, bool transposes) {
  std::int64_t shortest = std::clamp<std::int64_t>(needs.length, 1, unit_of(needs));
  // Whole lines make a tile contiguous where they are.
  if (needs.transposes && needs.length * kColumnGranule <= capacity(needs, transposes)) {
    shortest = std::max(shortest, needs.length);
  }
  return static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(capacity(needs, transposes) / shortest));
}

bool is_crossed(const Needs& needs) {
  return needs.other != nullptr && needs.other->memory_order()[-1] != needs.other->rank() - 1;
}

// Whether a single row of neighbours is too little for a panel.
bool wants_boxes(const Layout& lines, const Needs& needs) {
  if (needs.company != Company::kAny || lines.rank() < 2) return false;
  const bool is_small = 2 * inner_size(lines) <= PanelStates::kLines &&
                        2 * inner_size(lines) * needs.length <= kPanelElements;
  return is_small || is_crossed(needs);
}

// Whether copying short rows side by side costs less than a call for each, with its idle lanes.
bool should_pack(const Layout& lines, const FoldKernels& kernels, const Needs& needs) {
  if (needs.company != Company::kAny || lines.rank() < 2) return false;
  const std::int64_t width = inner_size(lines);
  if (needs.is_staged && wants_boxes(lines, needs)) {
    return 2 * width <= most_lines(needs, /*transposes=*/true) || is_crossed(needs);
  }
  // Threads must still have several panels to share.
  const bool is_shared = lines.elements() >= 8 * kColumnGranule ||
                         lines.elements() * needs.length <= 4 * kPanelElements;
  if (needs.direction == Direction::kAlong || !is_shared) return false;
  constexpr double kCallNanoseconds = 8;
  const bool is_cached =
      lines.elements() * needs.length <= kCachedBytes / needs.element_bytes / needs.operands;
  const double move =
      (is_cached ? 0.1 : 0.03 * static_cast<double>(needs.element_bytes + 4)) * needs.operands;
  const auto lanes = static_cast<double>(kernels.lanes);
  const auto run = static_cast<double>(std::max<std::int64_t>(needs.run, 1));
  const double vector = std::max(kernels.nanoseconds * lanes, 0.5);
  const double apart =
      kCallNanoseconds / run + vector * static_cast<double>(ceil_div(width, kernels.lanes));
  return static_cast<double>(width) * (move + vector / lanes) < apart;
}

Panels panels_for(Panels::Lines lines, const FoldKernels& kernels, const Needs& needs,
                  bool is_packed) {
  const bool is_along = needs.direction == Direction::kAlong;
  const std::int64_t worthwhile = kPanelElements / std::max<std::int64_t>(needs.length, 1);
  if (is_packed) {
    const std::int64_t shared = std::max({worthwhile, lines[0].elements() / 16, kColumnGranule});
    const std::int64_t most = std::min(most_lines(needs, /*transposes=*/true), PanelStates::kLines);
    return Panels::of_boxes(lines, needs.other, std::min(shared, most), is_along ? 1 : 24);
  }
  if (!needs.is_staged && wants_boxes(lines[0], needs)) {
    const std::int64_t most = is_crossed(needs) ? PanelStates::kLines : worthwhile;
    return Panels::of_boxes(lines, needs.other, std::min(most, PanelStates::kLines),
                            is_along ? 16 : 1);
  }
  if (needs.company == Company::kWholeRow) {
    return Panels::of_neighbours(lines, inner_size(lines[0]), inner_size(lines[0]));
  }
  return Panels::of_neighbours(lines, PanelStates::lines_of(kernels.result_type),
                               is_along && !needs.transposes ? 1 : kColumnGranule);
}

}  // namespace

Tiling::Tiling(Panels::Lines lines, const FoldKernels& kernels, const Needs& needs)
    : is_packed_(should_pack(lines[0], kernels, needs)),
      panels_(panels_for(lines, kernels, needs, is_packed_)),
      lines_first_((needs.direction == Direction::kAcross) != needs.transposes) {
  const bool transposes = needs.transposes || is_packed_;
  const std::int64_t room = capacity(needs, transposes);
  const std::int64_t length = std::max<std::int64_t>(needs.length, 1);
  lines_ = is_packed_ ? panels_.most_lines()
                      : std::min(inner_size(lines[0]), most_lines(needs, transposes));
  if (needs.direction == Direction::kAlong && !transposes) {
    lines_ = std::clamp<std::int64_t>(room / length, 1, lines_);
  }
  length_ = room / lines_ >= length ? length : room / lines_ / unit_of(needs) * unit_of(needs);
}

void add_lines(Box& box, const Panel& panel, FoldRole role, std::int64_t buffer_stride) {
  Box::Sides sides;
  for (int side = panel.rank - 1; side >= 0; --side) {
    sides[side] = {panel.sides[side].size, panel.sides[side].strides[role], buffer_stride};
    buffer_stride *= panel.sides[side].size;
  }
  for (int side = 0; side < panel.rank; ++side) box.add(sides[side]);
}

}  // namespace opsel::dnn::cpu
