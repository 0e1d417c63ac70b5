#pragma once

#include <cstdint>
#include <utility>

#include "dnn/cpu/copy_kernel.h"

namespace opsel::dnn::cpu {

// Copies `count` matrices that lie `next` bytes apart into dense ones, end to end. Rows and
// matrices that follow without a gap are copied as one.
inline void copy_each(CopyKernel kernel, MatrixCopy copy, std::int64_t next, std::int64_t count) {
  const std::int64_t bytes = copy.rows * copy.to_row_stride;
  // The stride of a single row or column means nothing, and must not stand in the way.
  if (copy.columns == 1) {
    std::swap(copy.rows, copy.columns);
    copy.from_column_stride = copy.from_row_stride;
    copy.to_row_stride = bytes;
  }
  if (copy.rows == 1) copy.from_row_stride = next;
  if (next == copy.rows * copy.from_row_stride) copy.rows *= std::exchange(count, 1);
  if (copy.from_row_stride == copy.columns * copy.from_column_stride) {
    copy.columns *= std::exchange(copy.rows, 1);
  }
  for (; count > 0; --count, copy.from += next, copy.to += bytes) kernel(copy);
}

}  // namespace opsel::dnn::cpu
