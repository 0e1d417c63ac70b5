#pragma once

#include <cstdint>

#include "dnn/core/layout.h"

namespace opsel::dnn {

// Calls visit(offset) for each element, in memory order.
template <class Visit>
void for_each_offset(const Layout& layout, Visit visit) {
  if (layout.elements() == 0) return;
  Layout rows{layout.dtype, {}, {}};
  for (const std::int64_t dim : layout.memory_order()) {
    rows.insert(rows.rank(), layout.shape[static_cast<int>(dim)],
                layout.strides[static_cast<int>(dim)]);
  }
  if (merge_dimensions(std::array{&rows}, 0, rows.rank()) == 0) rows.insert(0, 1, 1);
  const std::int64_t length = rows.shape[-1];
  const std::int64_t stride = rows.strides[-1];
  rows.erase(rows.rank() - 1);
  for (std::int64_t row = 0, count = rows.elements(); row < count; ++row) {
    const std::int64_t start = rows.offset_of(row);
    for (std::int64_t i = 0; i < length; ++i) visit(start + i * stride);
  }
}

}  // namespace opsel::dnn
