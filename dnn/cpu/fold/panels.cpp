#include "dnn/cpu/fold/panels.h"

#include <bit>
#include <cstdlib>

namespace opsel::dnn::cpu {

Direction natural_direction(const Layout& lines, std::int64_t step) {
  const std::int64_t stride = std::abs(inner_stride(lines));
  const bool is_closer = stride != 0 && stride < std::abs(step);
  return inner_size(lines) > 1 && is_closer ? Direction::kAcross : Direction::kAlong;
}

std::vector<Config> thread_configs(const Machine& machine, double nanoseconds) {
  std::vector<Config> configs;
  for (const double factor : {1.0, 0.25, 4.0}) {
    add_distinct(configs, {{"threads", machine.threads_for(nanoseconds * factor)}});
  }
  return configs;
}

double estimated_nanoseconds(const Problem& problem, const FoldKernels& kernels) {
  constexpr double kBytesPerNanosecond = 150;
  return problem.op->operations(problem) * kernels.nanoseconds +
         problem.bytes() / kBytesPerNanosecond;
}

Tiling::Tiling(Direction direction, std::int64_t length, std::int64_t inner,
               std::int64_t element_bytes, bool transposes, bool is_exact)
    : lines_first_((direction == Direction::kAcross) != transposes) {
  // Half the buffer leaves room in the L1 cache for the operands that stream through it.
  const auto capacity = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(StagingBuffer::kBytes / (transposes ? 1 : 2) / element_bytes));
  const std::int64_t block = is_exact ? 64 : longest_block(element_bytes);
  const std::int64_t unit = direction == Direction::kAlong ? block : 16;
  length = std::max<std::int64_t>(length, 1);
  // A power of two, so that no vector across one tile's lines reaches the next tile's states.
  const auto least_length = std::bit_ceil<std::uint64_t>(std::min(length, unit));
  const std::int64_t most_lines = std::min<std::int64_t>(inner, capacity / least_length);
  lines_ = direction == Direction::kAlong && !transposes
               ? std::clamp<std::int64_t>(capacity / length, 1, most_lines)
               : most_lines;
  length_ = capacity / lines_ >= length ? length : capacity / lines_ / unit * unit;
}

}  // namespace opsel::dnn::cpu
