#include "dnn/cpu/fold/folder.h"

#include <algorithm>
#include <utility>

namespace opsel::dnn::cpu {
namespace {

// A power of two. The stacked rows' states must be merged in the end, which only many rows pay for.
std::int64_t rows_to_stack(const FoldKernels& kernels, const Layout& lines, const Layout& line) {
  const std::int64_t width = inner_size(lines);
  const bool is_dense = inner_stride(lines) == 1 && line.strides[-1] == width;
  const bool is_better_packed = line.elements() * width < 1024 && lines.elements() >= 8 * width;
  if (!kernels.may_reorder || !is_dense || is_better_packed) return 1;
  const std::int64_t size = size_of(is_half(kernels.type) ? DType::kF32 : kernels.type);
  const std::int64_t enough = std::min(640 / size, PanelStates::kLines / 2);
  std::int64_t stacked = 1;
  while (stacked * width < enough && stacked * 32 <= line.shape[-1]) stacked *= 2;
  return stacked;
}

}  // namespace

Folder::Folder(Isa isa, const FoldKernels& kernels, Direction direction, Panels::Lines lines,
               const Layout& line, Company company, Runs runs)
    : kernels_(kernels),
      direction_(direction),
      is_flipped_(kernels.may_reorder && line.rank() == 1 && line.strides[0] < 0),
      line_(is_flipped_ ? Layout{line.dtype, line.shape, {-line.strides[0]}} : line),
      is_staged_(
          line.dtype != kernels.type || (runs == Runs::kGathered && line.rank() > 1) ||
          (direction == Direction::kAlong ? line_.strides[-1] : inner_stride(lines[kFoldX])) != 1),
      stacked_(direction == Direction::kAlong ? 1 : rows_to_stack(kernels, lines[kFoldX], line_)),
      tiling_(lines, kernels, needs(lines, stacked_ > 1 ? Company::kWholeRow : company)),
      gather_(isa, Transfer::Way::kGather, line.dtype, kernels.type) {
  is_staged_ |= tiling_.is_packed();
  const std::int64_t run = is_staged_ ? line.elements() : line.shape[-1];
  if (run > 0 && run <= kernels.short_length) kernels_.along = kernels.along_short;
}

Tiling::Needs Folder::needs(Panels::Lines lines, Company company) const {
  // The order of the results matters only if there are few elements for each.
  constexpr std::int64_t kFew = 32;
  return {.direction = direction_,
          .block = kernels_.block,
          .company = company,
          .length = line_.elements(),
          .run = line_.shape[-1],
          .operands = 1,
          .element_bytes = size_of(kernels_.type),
          .is_staged = is_staged_,
          .transposes = natural_direction(lines[kFoldX], line_.strides[-1]) != direction_,
          .other = line_.elements() < kFew ? &lines[kFoldOut] : nullptr};
}

// Calls visit(start, position, length) for the pieces that lie in the innermost dimension.
template <class Visit>
void Folder::for_each_run(std::byte* x, std::int64_t begin, std::int64_t end, Visit visit) const {
  const std::int64_t size = size_of(line_.dtype);
  if (line_.rank() == 1) return visit(x + begin * line_.strides[0] * size, begin, end - begin);
  const std::int64_t run = line_.shape[-1];
  for (std::int64_t length = 0; begin < end; begin += length) {
    length = std::min(end - begin, run - begin % run);
    visit(x + line_.offset_of(begin) * size, begin, length);
  }
}

void Folder::fold(const void* data, const Panel& panel, std::int64_t begin, std::int64_t end,
                  States states) const {
  kernels_.states.reset(states, panel.lines * stacked_);
  if (begin == end) return;
  // Tiles serve scans too, so their pointers are not const.
  auto* x = static_cast<std::byte*>(const_cast<void*>(data));
  const std::int64_t size = size_of(line_.dtype);
  if (is_flipped_) {
    x -= (end - 1) * line_.strides[0] * size;
    end -= std::exchange(begin, 0);
  }
  if (stacked_ > 1) {
    return fold_stacked(x + panel.offsets[kFoldX] * size, panel.lines, begin, end, states);
  }
  if (is_staged_) return fold_staged(x, panel, begin, end, states);
  const TileKernel kernel = kernels_.in(direction_);
  Tile tile{{},
            {direction_ == Direction::kAlong ? panel.row().strides[kFoldX] : line_.strides[-1]},
            panel.row().size,
            0};
  for_each_run(x, begin, end, [&](std::byte* start, std::int64_t position, std::int64_t length) {
    tile.position = position;
    tile.length = length;
    panel.for_each_row([&](const Offsets& offsets, std::int64_t line) {
      tile.data[kFoldX] = start + offsets[kFoldX] * size;
      kernel(tile, states.from(line));
    });
  });
}

// Adds the largest box of a line's elements that starts at `begin`, and returns their number.
std::int64_t Folder::add_elements(Box& box, std::int64_t begin, std::int64_t end,
                                  std::int64_t buffer_stride) const {
  int dim = line_.rank() - 1;
  std::int64_t inside = 1;
  for (; dim > 0; inside *= line_.shape[dim--]) {
    const std::int64_t whole = inside * line_.shape[dim];
    if (begin % whole != 0 || end - begin < whole) break;
  }
  std::int64_t size = (end - begin) / inside;
  if (dim > 0) size = std::min(size, line_.shape[dim] - begin / inside % line_.shape[dim]);
  const std::int64_t elements = size * inside;
  box.add({size, line_.strides[dim], inside * buffer_stride});
  while (++dim < line_.rank()) {
    inside /= line_.shape[dim];
    box.add({line_.shape[dim], line_.strides[dim], inside * buffer_stride});
  }
  return elements;
}

void Folder::fold_staged(std::byte* x, const Panel& panel, std::int64_t begin, std::int64_t end,
                         States states) const {
  StagingBuffer buffer;
  const bool is_along = direction_ == Direction::kAlong;
  tiling_.for_each(
      panel, begin, end, [&](const Panel& part, std::int64_t position, std::int64_t length) {
        const std::int64_t step = is_along ? 1 : part.lines;
        for (std::int64_t done = 0, elements = 0; done < length; done += elements) {
          Box box;
          if (is_along) add_lines(box, part, kFoldX, length);
          elements = add_elements(box, position + done, position + length, step);
          if (!is_along) add_lines(box, part, kFoldX, 1);
          gather_(
              x + (part.offsets[kFoldX] + line_.offset_of(position + done)) * size_of(line_.dtype),
              box, &buffer.bytes[done * step * size_of(kernels_.type)]);
        }
        kernels_.in(direction_)({{buffer.bytes.data()},
                                 {is_along ? length : part.lines},
                                 part.lines,
                                 length,
                                 position},
                                states.from(part.first - panel.first));
      });
}

void Folder::fold_stacked(std::byte* x, std::int64_t width, std::int64_t begin, std::int64_t end,
                          States states) const {
  const std::int64_t pitch = width * stacked_;
  for_each_run(x, begin, end, [&](std::byte* start, std::int64_t /*position*/, std::int64_t rows) {
    fold_dense(start, pitch, rows / stacked_, states);
    // The rows that are left over continue the first of the stack.
    start += rows / stacked_ * pitch * size_of(line_.dtype);
    if (rows % stacked_ != 0) fold_dense(start, rows % stacked_ * width, 1, states);
  });
  for (std::int64_t half = pitch / 2; half >= width; half /= 2) {
    kernels_.states.merge(states, states.from(half), half);
  }
}

// Across rows that follow each other in memory.
void Folder::fold_dense(std::byte* x, std::int64_t width, std::int64_t rows, States states) const {
  if (!is_staged_) return kernels_.across({{x}, {width}, width, rows}, states);
  StagingBuffer buffer;
  const std::int64_t most =
      round_up(StagingBuffer::kBytes / 4 / size_of(kernels_.type) / width, kFoldStrip);
  for (std::int64_t row = 0; row < rows; row += most) {
    const std::int64_t length = std::min(most, rows - row);
    Box box;
    box.add({length * width, 1, 1});
    gather_(x + row * width * size_of(line_.dtype), box, buffer.bytes.data());
    kernels_.across({{buffer.bytes.data()}, {width}, width, length}, states);
  }
}

}  // namespace opsel::dnn::cpu
