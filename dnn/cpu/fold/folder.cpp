#include "dnn/cpu/fold/folder.h"

#include <algorithm>
#include <utility>

namespace opsel::dnn::cpu {
namespace {

// A power of two. The stacked rows' states must be merged in the end, which only many rows pay for.
std::int64_t rows_to_stack(std::int64_t width, std::int64_t rows, DType type) {
  const std::int64_t enough =
      std::min(640 / size_of(is_half(type) ? DType::kF32 : type), PanelStates::kLines / 2);
  std::int64_t stacked = 1;
  while (stacked * width < enough && stacked * 32 <= rows) stacked *= 2;
  return stacked;
}

}  // namespace

Folder::Folder(Isa isa, const FoldKernels& kernels, Direction direction, const Layout& lines,
               const Layout& line, Runs runs)
    : kernels_(kernels),
      direction_(direction),
      lines_(lines),
      line_(line),
      is_flipped_(kernels.freedom == FoldKernels::Freedom::kReorder && line.rank() == 1 &&
                  line.strides[0] < 0),
      tiling_(direction, line.elements(), inner_size(lines), size_of(kernels.type),
              natural_direction(lines, line.strides[-1]) != direction),
      gather_(isa, line.dtype, kernels.type) {
  if (is_flipped_) line_.strides[0] *= -1;
  const bool is_along = direction == Direction::kAlong;
  is_staged_ = line.dtype != kernels.type ||
               (is_along ? line_.strides[-1] : inner_stride(lines)) != 1 ||
               (runs == Runs::kGathered && line.rank() > 1);
  const std::int64_t run = is_staged_ ? line.elements() : line.shape[-1];
  if (run > 0 && run <= kernels.short_length) {
    kernels_.along = kernels.along_short;
  }
  if (!is_along && !is_staged_ && kernels.freedom == FoldKernels::Freedom::kReorder &&
      line_.strides[-1] == inner_size(lines)) {
    stacked_ = rows_to_stack(inner_size(lines), line.shape[-1], kernels.type);
  }
}

// Calls visit(start, position, length) for the pieces that lie in the innermost dimension.
template <class Visit>
void Folder::for_each_run(std::byte* x, std::int64_t begin, std::int64_t end, Visit visit) const {
  const std::int64_t run = line_.shape[-1];
  for (std::int64_t length = 0; begin < end; begin += length) {
    length = std::min(end - begin, run - (begin < run ? begin : begin % run));
    visit(x + line_.offset_of(begin) * size_of(line_.dtype), begin, length);
  }
}

void Folder::fold(const void* data, std::int64_t first, std::int64_t count, std::int64_t begin,
                  std::int64_t end, States states) const {
  kernels_.states.reset(states, count * stacked_);
  if (begin == end) return;
  // Tiles serve scans too, so their pointers are not const.
  auto* x = static_cast<std::byte*>(const_cast<void*>(data)) +
            lines_.offset_of(first) * size_of(line_.dtype);
  if (is_flipped_) {
    x -= (end - 1) * line_.strides[0] * size_of(line_.dtype);
    end -= std::exchange(begin, 0);
  }
  if (is_staged_) return fold_staged(x, count, begin, end, states);
  if (stacked_ > 1) return fold_stacked(x, begin, end, states);
  const std::int64_t pitch =
      direction_ == Direction::kAlong ? inner_stride(lines_) : line_.strides[-1];
  for_each_run(x, begin, end, [&](std::byte* start, std::int64_t position, std::int64_t length) {
    kernels_.in(direction_)({{start}, {pitch}, count, length, position}, states);
  });
}

void Folder::fold_stacked(std::byte* x, std::int64_t begin, std::int64_t end, States states) const {
  const std::int64_t width = inner_size(lines_);
  const std::int64_t pitch = width * stacked_;
  for_each_run(x, begin, end, [&](std::byte* start, std::int64_t /*position*/, std::int64_t rows) {
    kernels_.across({{start}, {pitch}, pitch, rows / stacked_}, states);
  });
  for (std::int64_t half = pitch / 2; half >= width; half /= 2) {
    kernels_.states.merge(states, states.from(half), half);
  }
  for_each_run(x, begin, end, [&](std::byte* start, std::int64_t /*position*/, std::int64_t rows) {
    start += rows / stacked_ * pitch * size_of(line_.dtype);
    kernels_.across({{start}, {width}, width, rows % stacked_}, states);
  });
}

void Folder::fold_staged(std::byte* x, std::int64_t count, std::int64_t begin, std::int64_t end,
                         States states) const {
  StagingBuffer buffer;
  std::byte* staged = buffer.bytes.data();
  const std::int64_t stride = inner_stride(lines_);
  const std::int64_t step = line_.strides[-1];
  const std::int64_t size = size_of(kernels_.type);
  const bool is_along = direction_ == Direction::kAlong;
  tiling_.for_each(
      count, begin, end,
      [&](std::int64_t line, std::int64_t lines, std::int64_t position, std::int64_t length) {
        const std::int64_t pitch = is_along ? length : lines;
        for_each_run(x + line * stride * size_of(line_.dtype), position, position + length,
                     [&](std::byte* start, std::int64_t from, std::int64_t run) {
                       std::byte* to = staged + (from - position) * size * (is_along ? 1 : pitch);
                       if (is_along) return gather_({start, stride, step}, {to, pitch}, lines, run);
                       gather_({start, step, stride}, {to, pitch}, run, lines);
                     });
        kernels_.in(direction_)({{staged}, {pitch}, lines, length, position}, states.from(line));
      });
}

}  // namespace opsel::dnn::cpu
