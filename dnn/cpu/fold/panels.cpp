#include "dnn/cpu/fold/panels.h"

#include <cstdlib>
#include <numeric>

namespace opsel::dnn::cpu {
namespace {

// As many elements as the widest transposition takes, or a cache line of f32.
constexpr std::int64_t kSquare = 16;

}  // namespace

Direction natural_direction(const Layout& lines, std::int64_t step) {
  const std::int64_t stride = std::abs(inner_stride(lines));
  const bool is_closer = stride != 0 && stride < std::abs(step);
  return inner_size(lines) > 1 && is_closer ? Direction::kAcross : Direction::kAlong;
}

Offsets Panel::offsets_of(std::int64_t line) const {
  Offsets at = offsets;
  for (int side = rank - 1; side >= 0; --side) {
    const auto [rest, index] = std::div(line, sides[side].size);
    for (int role = 0; role < 3; ++role) at[role] += index * sides[side].strides[role];
    line = rest;
  }
  return at;
}

Panel Panel::part(std::int64_t line, std::int64_t count) const {
  Panel part;
  part.first = first + line;
  part.lines = count;
  part.offsets = offsets_of(line);
  part.rank = 1;
  part.sides[0] = {count, row().strides};
  return part;
}

Panels::Panels(Lines lines) : rank_(std::max(lines[0].rank(), 1)) {
  dimensions_[0].whole = {1, {1, 1, 1}};
  for (int dim = 0; dim < lines[0].rank(); ++dim) {
    Panel::Side& whole = dimensions_[dim].whole = {lines[0].shape[dim], {}};
    for (std::size_t role = 0; role < lines.size(); ++role) {
      whole.strides[role] = lines[role].strides[dim];
    }
  }
}

Panels Panels::of_neighbours(Lines lines, std::int64_t most, std::int64_t granule) {
  Panels panels(lines);
  panels.dimensions_[panels.rank_ - 1].extent = granule;
  panels.joined_ = most / granule;
  panels.settle(panels.rank_ - 1);
  return panels;
}

Panels Panels::of_boxes(Lines lines, const Layout* other, std::int64_t most, std::int64_t enough) {
  Panels panels(lines);
  if (other != nullptr) panels.grow(other->memory_order(), std::min(kSquare, most / 4));
  Dims order = Dims::filled(panels.rank_, 0);
  std::iota(order.begin(), order.end(), 0);
  panels.grow(order, most);
  const auto dimensions = std::span(panels.dimensions_).first(panels.rank_);
  const auto longest = std::ranges::max_element(dimensions, {}, &Dimension::extent);
  panels.settle(dimensions.back().extent >= enough
                    ? panels.rank_ - 1
                    : static_cast<int>(longest - dimensions.begin()));
  return panels;
}

std::int64_t Panels::most_lines() const {
  std::int64_t lines = joined_;
  for (int dim = 0; dim < rank_; ++dim) lines *= dimensions_[dim].extent;
  return lines;
}

// From the innermost dimension of `order` outwards, until the box holds `most` lines.
void Panels::grow(const Dims& order, std::int64_t most) {
  for (int i = rank_ - 1; i >= 0; --i) {
    Dimension& dimension = dimensions_[order[i]];
    const std::int64_t room = most / (most_lines() / dimension.extent);
    if (room < dimension.whole.size) {
      dimension.extent = std::max(dimension.extent, room < kSquare ? room : room & -kSquare);
      return;
    }
    dimension.extent = dimension.whole.size;
  }
}

void Panels::settle(int row) {
  for (int dim = 0; dim < rank_; ++dim) {
    Dimension& dimension = dimensions_[dim];
    dimension.cells = ceil_div(dimension.whole.size, dimension.extent);
    cells_ *= dimension.cells;
    if (dim != row && dimension.extent > 1) dimension.side = sides_++;
  }
  dimensions_[row].side = sides_++;
}

std::int64_t Panels::make(std::int64_t cell, std::int64_t available, Panel& panel) const {
  panel.first = 0;
  panel.lines = 1;
  panel.offsets = {};
  panel.rank = sides_;
  std::int64_t taken = 1;
  std::int64_t lines_inside = 1;
  for (int dim = rank_ - 1; dim >= 0; --dim) {
    const auto& [whole, extent, cells, side] = dimensions_[dim];
    const std::int64_t index = cell < cells ? cell : cell % cells;
    cell = cell < cells ? 0 : cell / cells;
    const std::int64_t joined =
        dim == rank_ - 1 ? std::min({joined_, available, cells - index}) : 1;
    const std::int64_t start = index * extent;
    const std::int64_t size = std::min(joined * extent, whole.size - start);
    for (int role = 0; role < 3; ++role) panel.offsets[role] += start * whole.strides[role];
    if (side >= 0) panel.sides[side] = {size, whole.strides};
    panel.first = start * lines_inside + size * panel.first;
    panel.lines *= size;
    lines_inside *= whole.size;
    taken *= joined;
  }
  return taken;
}

}  // namespace opsel::dnn::cpu
