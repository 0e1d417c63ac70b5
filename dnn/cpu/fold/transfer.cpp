#include "dnn/cpu/fold/transfer.h"

#include <algorithm>
#include <array>
#include <utility>

namespace opsel::dnn::cpu {
namespace {

// A matrix whose strides count bytes.
struct Bytes {
  Bytes(StridedMatrix matrix, std::int64_t size)
      : data(static_cast<std::byte*>(matrix.data)),
        element_size(size),
        row_stride(matrix.row_stride * size),
        column_stride(matrix.column_stride * size) {}

  Bytes at(std::int64_t row, std::int64_t column) const {
    Bytes moved = *this;
    moved.data += row * row_stride + column * column_stride;
    return moved;
  }

  std::byte* data;
  std::int64_t element_size;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

void run(CopyKernel kernel, Bytes from, Bytes to, std::int64_t rows, std::int64_t columns) {
  // The kernel transposes in registers only on the way to contiguous rows.
  if (rows > 1 && to.row_stride == to.element_size && to.column_stride != to.element_size) {
    std::swap(rows, columns);
    for (Bytes* matrix : {&from, &to}) std::swap(matrix->row_stride, matrix->column_stride);
  }
  if (from.row_stride == columns * from.column_stride &&
      to.row_stride == columns * to.column_stride) {
    columns *= std::exchange(rows, 1);
  }
  kernel({from.data, from.row_stride, from.column_stride, to.data, to.row_stride, to.column_stride,
          rows, columns});
}

}  // namespace

Transfer::Transfer(Isa isa, DType from, DType to)
    : from_size_(size_of(from)),
      to_size_(size_of(to)),
      copy_from_(copy_kernel(isa, from, from)),
      copy_to_(copy_kernel(isa, to, to)),
      convert_(from == to ? nullptr : convert_kernel(isa, from, to)) {}

void Transfer::operator()(StridedMatrix from, StridedMatrix to, std::int64_t rows,
                          std::int64_t columns) const {
  const Bytes source(from, from_size_);
  const Bytes target(to, to_size_);
  if (convert_ == nullptr) return run(copy_from_, source, target, rows, columns);
  const bool gathers = from.column_stride != 1;
  if (!gathers && to.column_stride == 1) return run(convert_, source, target, rows, columns);

  constexpr std::int64_t kElements = 512;
  alignas(64) std::array<std::byte, kElements * size_of(DType::kC128)> scratch;
  const std::int64_t height = std::min<std::int64_t>(rows, 16);
  const std::int64_t width = kElements / height;
  for (std::int64_t row = 0; row < rows; row += height) {
    for (std::int64_t column = 0; column < columns; column += width) {
      const std::int64_t down = std::min(height, rows - row);
      const std::int64_t along = std::min(width, columns - column);
      const Bytes between({scratch.data(), along}, gathers ? from_size_ : to_size_);
      run(gathers ? copy_from_ : convert_, source.at(row, column), between, down, along);
      run(gathers ? convert_ : copy_to_, between, target.at(row, column), down, along);
    }
  }
}

}  // namespace opsel::dnn::cpu
