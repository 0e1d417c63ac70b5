#include "dnn/cpu/scan/scanner.h"

#include <algorithm>
#include <array>

namespace opsel::dnn::cpu {

Direction natural_direction(const Scan& scan) {
  return natural_direction(scan.lines[kFoldOut], scan.steps[kFoldOut]);
}

Scanner::Scanner(Isa isa, const Scan& scan, const FoldKernels& kernels, Direction direction,
                 Company company)
    : scan_(scan),
      kernels_(kernels),
      direction_(direction),
      is_backward_(direction == Direction::kAlong && step(kFoldOut) < 0),
      operands_(operands(isa)),
      is_staged_(std::ranges::any_of(operands_, &Operand::is_staged)),
      is_distant_(!is_staged_ && scan.count() * scan.length * size_of(kernels.type) > kCachedBytes),
      tiling_(scan.lines, kernels, needs(company)) {
  if (!tiling_.is_packed()) return;
  is_staged_ = true;
  for (Operand& operand : operands_) operand.is_staged = true;
}

std::vector<Scanner::Operand> Scanner::operands(Isa isa) const {
  std::vector<Operand> operands;
  for (const FoldRole role : {kFoldX, kFoldOut, kFoldIndices}) {
    if (role == kFoldIndices && !is_extremum(scan_.fold)) break;
    const DType given = scan_.dtype(role);
    const DType taken = role == kFoldIndices ? given : kernels_.type;
    const bool is_contiguous = direction_ == Direction::kAlong
                                   ? step(role) == (is_backward_ ? -1 : 1)
                                   : inner_stride(scan_.lines[role]) == 1;
    const auto way = role == kFoldX ? Transfer::Way::kGather : Transfer::Way::kScatter;
    operands.push_back({role, given != taken || !is_contiguous, {isa, way, given, taken}});
  }
  return operands;
}

Tiling::Needs Scanner::needs(Company company) const {
  const Layout& x = scan_.lines[kFoldX];
  // Long contiguous lines are read well in any order.
  const bool is_read_along = std::abs(scan_.steps[kFoldX]) == 1 && scan_.length >= 32;
  return {.direction = direction_,
          .block = kernels_.block,
          .company = company,
          .length = scan_.length,
          .run = scan_.length,
          .operands = static_cast<int>(operands_.size()),
          // Values are scanned in place in the buffer, and indices follow them.
          .element_bytes = size_of(kernels_.type) + (is_extremum(scan_.fold) ? 8 : 0),
          .is_staged = is_staged_,
          .transposes = natural_direction(scan_) != direction_ ||
                        natural_direction(x, scan_.steps[kFoldX]) != direction_,
          .other = is_read_along ? nullptr : &x};
}

std::byte* Scanner::address(Data data, FoldRole role, std::int64_t offset,
                            std::int64_t position) const {
  const std::int64_t index = scan_.reverse ? scan_.length - 1 - position : position;
  return static_cast<std::byte*>(data[role]) +
         (offset + index * scan_.steps[role]) * size_of(scan_.dtype(role));
}

// Of the panel's first row, in place.
Tile Scanner::tile_at(Data data, const Panel& panel, std::int64_t position,
                      std::int64_t length) const {
  Tile tile{{}, {}, panel.row().size, length, position, scan_.exclusive, is_backward_, is_distant_};
  for (const Operand& operand : operands_) {
    const FoldRole role = operand.role;
    tile.data[role] =
        address(data, role, panel.offsets[role], is_backward_ ? position + length - 1 : position);
    tile.pitch[role] = direction_ == Direction::kAlong ? panel.row().strides[role] : step(role);
  }
  return tile;
}

void Scanner::run(Data data, const Panel& panel, std::int64_t begin, std::int64_t end,
                  States states) const {
  if (is_staged_) {
    if (begin == 0) kernels_.states.reset(states, panel.lines);
    return tiling_.for_each(
        panel, begin, end, [&](const Panel& part, std::int64_t position, std::int64_t length) {
          run_staged(data, part, position, length, states.from(part.first - panel.first));
        });
  }
  const Tile first = tile_at(data, panel, begin, end - begin);
  const std::int64_t size = size_of(kernels_.type);
  const Offsets sizes = {size, size, is_extremum(scan_.fold) ? 8 : 0};
  Tile tile = first;
  panel.for_each_row([&](const Offsets& offsets, std::int64_t /*line*/) {
    for (int role = 0; role < 3; ++role) {
      tile.data[role] = static_cast<std::byte*>(first.data[role]) +
                        (offsets[role] - panel.offsets[role]) * sizes[role];
    }
    if (begin == 0) kernels_.states.reset(states, tile.lines);
    kernels_.in(direction_)(tile, states);
  });
}

void Scanner::run_whole(Data data, std::int64_t begin, std::int64_t end) const {
  PanelStates states;
  panels().for_each(begin, end,
                    [&](const Panel& panel) { run(data, panel, 0, scan_.length, states.get()); });
}

void Scanner::run_staged(Data data, const Panel& part, std::int64_t position, std::int64_t length,
                         States states) const {
  const Tile given = tile_at(data, part, position, length);
  const bool is_along = direction_ == Direction::kAlong;
  const std::int64_t pitch = is_along ? length : part.lines;
  // A load would wait for a partial store just before it, so results trail short rows by a few.
  const std::int64_t row_bytes = pitch * size_of(kernels_.type);
  const std::int64_t lead = row_bytes > StagingBuffer::kSlack / 2 ? 0 : round_up(128, row_bytes);
  const Offsets places = {lead, 0,
                          StagingBuffer::kBytes + StagingBuffer::kSlack - 8 * tiling_.elements()};
  StagingBuffer buffer;
  const auto transfer = [&](const Operand& operand) {
    const FoldRole role = operand.role;
    Box box;
    if (is_along) add_lines(box, part, role, length);
    box.add({length, is_backward_ ? -step(role) : step(role), is_along ? 1 : pitch});
    if (!is_along) add_lines(box, part, role, 1);
    operand.transfer(static_cast<std::byte*>(given.data[role]), box, &buffer.bytes[places[role]]);
  };

  Tile tile = given;
  tile.lines = part.lines;
  for (const Operand& operand : operands_) {
    if (!operand.is_staged) continue;
    tile.data[operand.role] = &buffer.bytes[places[operand.role]];
    tile.pitch[operand.role] = pitch;
    if (operand.role == kFoldX) transfer(operand);
  }
  kernels_.in(direction_)(tile, states);
  for (const Operand& operand : operands_) {
    if (operand.is_staged && operand.role != kFoldX) transfer(operand);
  }
}

}  // namespace opsel::dnn::cpu
