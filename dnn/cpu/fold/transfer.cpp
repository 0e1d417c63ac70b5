#include "dnn/cpu/fold/transfer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

namespace opsel::dnn::cpu {

// A box on its way, as matrices that a CopyKernel takes. Strides count bytes.
struct Transfer::Move {
  struct Side {
    std::int64_t size;
    std::int64_t from;
    std::int64_t to;
  };
  static constexpr Side kNone{1, 0, 0};

  template <class Matches>
  int find(Matches matches) const {
    return static_cast<int>(std::find_if(sides.begin(), sides.begin() + rank, matches) -
                            sides.begin());
  }
  Side take(int index) {
    if (index == rank) return kNone;
    std::rotate(&sides[index], &sides[index + 1], sides.data() + rank);
    return sides[--rank];
  }
  Side take_longest() {
    const auto* longest =
        std::ranges::max_element(sides.data(), sides.data() + rank, {}, &Side::size);
    return take(static_cast<int>(longest - sides.data()));
  }

  // A side that runs down through one end's contiguous memory is taken from its other end.
  void turn_forward(std::int64_t element_size) {
    for (Side& side : std::span(sides).first(rank)) {
      if (std::min(side.from, side.to) != -element_size || side.from == -side.to) continue;
      from += (side.size - 1) * side.from;
      to += (side.size - 1) * side.to;
      side = {side.size, -side.from, -side.to};
    }
  }

  // Runs the kernel for each position in the sides that are left.
  template <class Kernel>
  void run(Kernel kernel, Side rows, Side columns) const {
    MatrixCopy copy{from,    rows.from,  columns.from, to,
                    rows.to, columns.to, rows.size,    columns.size};
    std::array<std::int64_t, kMaxRank + 1> position{};
    for (int side = 0; side >= 0;) {
      kernel(copy);
      for (side = rank - 1; side >= 0; --side) {
        const bool wraps = ++position[side] == sides[side].size;
        const std::int64_t steps = wraps ? 1 - sides[side].size : 1;
        copy.from += steps * sides[side].from;
        copy.to += steps * sides[side].to;
        if (!wraps) break;
        position[side] = 0;
      }
    }
  }
  // This side is contiguous at both ends.
  void run_by_rows(CopyKernel kernel, int side) {
    const Side columns = take(side);
    const Side rows = take_longest();
    run(kernel, rows, columns);
  }

  const std::byte* from;
  std::byte* to;
  int rank;
  std::array<Side, kMaxRank + 1> sides;
};

Transfer::Transfer(Isa isa, Way way, DType operand, DType buffer)
    : way_(way),
      operand_size_(size_of(operand)),
      buffer_size_(size_of(buffer)),
      copy_(copy_kernel(isa, operand, operand)),
      weave_(weave_kernel(isa, operand_size_)),
      convert_(operand == buffer     ? nullptr
               : way == Way::kGather ? convert_kernel(isa, operand, buffer)
                                     : convert_kernel(isa, buffer, operand)) {}

Transfer::Move Transfer::between(std::byte* operand, const Box& box, std::byte* buffer,
                                 std::int64_t buffer_size) const {
  const bool gathers = way_ == Way::kGather;
  Move move;
  move.from = gathers ? operand : buffer;
  move.to = gathers ? buffer : operand;
  move.rank = box.rank;
  for (int i = 0; i < box.rank; ++i) {
    const std::int64_t outside = box.sides[i].operand_stride * operand_size_;
    const std::int64_t inside = box.sides[i].buffer_stride * buffer_size;
    move.sides[i] = {box.sides[i].size, gathers ? outside : inside, gathers ? inside : outside};
  }
  return move;
}

void Transfer::copy(Move move) const {
  move.turn_forward(operand_size_);
  const int read = move.find([&](Move::Side side) { return side.from == operand_size_; });
  const int written = move.find([&](Move::Side side) { return side.to == operand_size_; });
  const bool is_dense = read < move.rank && written < move.rank;
  // Short rows and small squares cost more than their elements would, one by one.
  const auto has_longer = [&](std::int64_t size) {
    return move.find([&](Move::Side side) { return side.size > size; }) < move.rank;
  };
  if (is_dense && read == written && (move.sides[read].size >= 6 || !has_longer(8))) {
    return move.run_by_rows(copy_, read);
  }
  const std::int64_t square = is_dense ? move.sides[read].size * move.sides[written].size : 0;
  if (!is_dense || read == written || weave_ == nullptr ||
      (square < 96 && has_longer(square / 2))) {
    const Move::Side columns = move.take_longest();
    const Move::Side rows = move.take_longest();
    return move.run(copy_, rows, columns);
  }
  Move::Side columns = move.take(written);
  Move::Side rows = move.take(read > written ? read - 1 : read);
  // A transposition in registers costs as much for a few columns as for a whole square.
  if (columns.size <= 4 && rows.size > columns.size) std::swap(rows, columns);
  move.run([this](const MatrixCopy& matrix) { transpose(matrix); }, rows, columns);
}

void Transfer::transpose(MatrixCopy rest) const {
  const auto skip = [&rest](std::int64_t columns) {
    rest.from += columns * rest.from_column_stride;
    rest.to += columns * rest.to_column_stride;
    rest.columns -= columns;
  };
  skip(weave_(rest));
  const std::int64_t stride = rest.from_column_stride;
  const bool are_short = stride > operand_size_ && stride < 512 && rest.rows * operand_size_ <= 128;
  if (way_ == Way::kScatter || !are_short) {
    if (rest.columns > 0) copy_(rest);
    return;
  }
  // Short columns are read by masked loads, which the hardware's prefetcher does not follow.
  constexpr std::int64_t kPieceBytes = 4096;
  for (MatrixCopy piece = rest; rest.columns > 0; piece = rest) {
    piece.columns = std::min(round_up(kPieceBytes / stride + 1, 128), rest.columns);
    const std::int64_t bytes = piece.columns * stride;
    const auto ahead = std::bit_cast<std::uintptr_t>(rest.from) + std::max(bytes, kPieceBytes);
    for (std::int64_t byte = 0; byte < bytes; byte += std::max<std::int64_t>(stride, 64)) {
      __builtin_prefetch(std::bit_cast<const void*>(ahead + byte));
    }
    copy_(piece);
    skip(piece.columns);
  }
}

void Transfer::operator()(std::byte* operand, const Box& box, std::byte* buffer) const {
  if (convert_ == nullptr) return copy(between(operand, box, buffer, buffer_size_));
  if (box.sides[box.rank - 1].operand_stride == 1) {
    return between(operand, box, buffer, buffer_size_).run_by_rows(convert_, box.rank - 1);
  }
  // The elements stop over in a dense box of the operand's type.
  StagingBuffer dense;
  Box copied = box;
  for (std::int64_t i = box.rank - 1, stride = 1; i >= 0; stride *= box.sides[i--].size) {
    copied.sides[i].buffer_stride = stride;
  }
  Box converted;
  for (int i = 0; i < box.rank; ++i) {
    converted.add({box.sides[i].size, copied.sides[i].buffer_stride, box.sides[i].buffer_stride});
  }
  if (way_ == Way::kGather) copy(between(operand, copied, dense.bytes.data(), operand_size_));
  between(dense.bytes.data(), converted, buffer, buffer_size_)
      .run_by_rows(convert_, converted.rank - 1);
  if (way_ == Way::kScatter) copy(between(operand, copied, dense.bytes.data(), operand_size_));
}

}  // namespace opsel::dnn::cpu
