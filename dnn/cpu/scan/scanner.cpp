#include "dnn/cpu/scan/scanner.h"

namespace opsel::dnn::cpu {
namespace {

bool transposes(const Scan& scan, Direction direction) {
  return natural_direction(scan) != direction ||
         natural_direction(scan.lines[kFoldX], scan.steps[kFoldX]) != direction;
}

}  // namespace

Direction natural_direction(const Scan& scan) {
  return natural_direction(scan.lines[kFoldOut], scan.steps[kFoldOut]);
}

Scanner::Scanner(Isa isa, const Scan& scan, const FoldKernels& kernels, Direction direction)
    : scan_(scan),
      kernels_(kernels),
      direction_(direction),
      is_backward_(direction == Direction::kAlong && step(kFoldOut) < 0),
      // Values are scanned in place in the buffer, and indices follow them.
      tiling_(direction, scan.length, inner_size(scan.lines[kFoldOut]),
              is_extremum(scan.fold) ? 16 : size_of(kernels.type), transposes(scan, direction),
              is_extremum(scan.fold)) {
  for (const FoldRole role : {kFoldX, kFoldOut, kFoldIndices}) {
    if (role == kFoldIndices && !is_extremum(scan.fold)) break;
    const DType given = scan.dtype(role);
    const DType taken = role == kFoldIndices ? given : kernels.type;
    std::int64_t row_stride = inner_stride(scan.lines[role]);
    std::int64_t column_stride = is_backward_ ? -step(role) : step(role);
    if (direction == Direction::kAcross) std::swap(row_stride, column_stride);
    views_.push_back({row_stride, column_stride, given != taken || column_stride != 1,
                      role == kFoldX ? Transfer(isa, given, taken) : Transfer(isa, taken, given)});
    is_staged_ |= views_.back().is_staged;
  }
}

std::byte* Scanner::address(Data data, FoldRole role, std::int64_t line,
                            std::int64_t position) const {
  const std::int64_t index = scan_.reverse ? scan_.length - 1 - position : position;
  return static_cast<std::byte*>(data[role]) +
         (scan_.lines[role].offset_of(line) + index * scan_.steps[role]) *
             size_of(scan_.dtype(role));
}

Tile Scanner::tile_at(Data data, std::int64_t first, std::int64_t count, std::int64_t position,
                      std::int64_t length) const {
  Tile tile{{}, {}, count, length, position, scan_.exclusive, is_backward_};
  for (std::size_t role = 0; role < views_.size(); ++role) {
    tile.data[role] = address(data, static_cast<FoldRole>(role), first,
                              is_backward_ ? position + length - 1 : position);
    tile.pitch[role] = views_[role].row_stride;
  }
  return tile;
}

void Scanner::run(Data data, std::int64_t first, std::int64_t count, std::int64_t begin,
                  std::int64_t end, States states) const {
  if (!is_staged_) {
    return kernels_.in(direction_)(tile_at(data, first, count, begin, end - begin), states);
  }
  tiling_.for_each(
      count, begin, end,
      [&](std::int64_t line, std::int64_t lines, std::int64_t position, std::int64_t length) {
        run_staged(tile_at(data, first + line, lines, position, length), states.from(line));
      });
}

void Scanner::run_staged(Tile tile, States states) const {
  StagingBuffer buffer;
  const bool is_along = direction_ == Direction::kAlong;
  const std::int64_t rows = is_along ? tile.lines : tile.length;
  const std::int64_t columns = is_along ? tile.length : tile.lines;
  std::array<StridedMatrix, 3> operands{};
  for (std::size_t role = 0; role < views_.size(); ++role) {
    const View& view = views_[role];
    if (!view.is_staged) continue;
    operands[role] = {tile.data[role], view.row_stride, view.column_stride};
    tile.data[role] = &buffer.bytes[role == kFoldIndices ? tiling_.elements() * 8 : 0];
    tile.pitch[role] = columns;
  }
  if (views_[kFoldX].is_staged) {
    views_[kFoldX].transfer(operands[kFoldX], {tile.data[kFoldX], columns}, rows, columns);
  }
  kernels_.in(direction_)(tile, states);
  for (std::size_t role = kFoldOut; role < views_.size(); ++role) {
    if (!views_[role].is_staged) continue;
    views_[role].transfer({tile.data[role], columns}, operands[role], rows, columns);
  }
}

}  // namespace opsel::dnn::cpu
