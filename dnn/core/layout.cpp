#include "dnn/core/layout.h"

#include <cstdlib>
#include <utility>

namespace opsel::dnn {
namespace {

// Far above any memory, and low enough that sums and padded sizes in bytes cannot overflow.
constexpr std::int64_t kMaxElements = std::int64_t{1} << 48;

void check_shape(const Dims& shape) {
  std::int64_t elements = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) reject("shape ", shape, " has a negative size");
    if (__builtin_mul_overflow(elements, std::max<std::int64_t>(size, 1), &elements) ||
        elements > kMaxElements) {
      reject("shape ", shape, " has more than 2^48 elements");
    }
  }
}

Dims ascending(int rank) {
  Dims order;
  for (int dim = 0; dim < rank; ++dim) order.push_back(dim);
  return order;
}

}  // namespace

Layout Layout::dense(DType dtype, const Dims& shape) {
  return dense_in_order(dtype, shape, ascending(shape.size()));
}

Layout Layout::dense_in_order(DType dtype, const Dims& shape, const Dims& order) {
  check_shape(shape);
  Layout layout{dtype, shape, shape};
  std::int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto dim = static_cast<int>(order[i]);
    layout.strides[dim] = stride;
    stride *= std::max<std::int64_t>(shape[dim], 1);
  }
  return layout;
}

Layout Layout::transposed(DType dtype, const Dims& shape) {
  if (shape.size() < 2) reject("layout 't' needs at least 2 dimensions");
  Dims order = ascending(shape.size());
  std::swap(order[-1], order[-2]);
  return dense_in_order(dtype, shape, order);
}

Layout Layout::channels_last(DType dtype, const Dims& shape) {
  if (shape.size() < 3) reject("layout 'nhwc' needs at least 3 dimensions");
  Dims order = ascending(shape.size());
  order.erase(1);
  order.push_back(1);
  return dense_in_order(dtype, shape, order);
}

Extent Layout::extent() const {
  if (elements() == 0) return {};
  Extent extent{0, size_of(dtype)};
  for (int dim = 0; dim < rank(); ++dim) {
    const std::int64_t reach = (shape[dim] - 1) * strides[dim] * size_of(dtype);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

std::int64_t Layout::offset_of(std::int64_t position) const {
  std::int64_t offset = 0;
  for (int dim = rank() - 1; dim > 0; --dim) {
    offset += position % shape[dim] * strides[dim];
    position /= shape[dim];
  }
  return rank() == 0 ? 0 : offset + position * strides[0];
}

Dims Layout::memory_order() const {
  Dims order;
  for (int dim = 0; dim < rank(); ++dim) {
    const auto is_inside = [&](std::int64_t other) {
      return std::abs(strides[static_cast<int>(other)]) < std::abs(strides[dim]);
    };
    order.insert(static_cast<int>(std::ranges::find_if(order, is_inside) - order.begin()), dim);
  }
  return order;
}

bool Layout::has_strides_of(const Layout& other) const {
  if (elements() == 0) return true;
  for (int dim = 0; dim < rank(); ++dim) {
    if (shape[dim] != 1 && strides[dim] != other.strides[dim]) return false;
  }
  return true;
}

Layout Layout::broadcast_to(const Dims& target) const {
  Layout wide{dtype, target, Dims::filled(target.size(), 0)};
  for (int dim = -rank(); dim < 0; ++dim) {
    if (dim < -target.size() || (shape[dim] != 1 && shape[dim] != target[dim])) {
      reject("shape ", shape, " does not broadcast to ", target);
    }
    if (shape[dim] != 1) wide.strides[dim] = strides[dim];
  }
  return wide;
}

Layout Layout::without_broadcast() const {
  Layout narrow = *this;
  for (int dim = 0; dim < rank(); ++dim) {
    if (strides[dim] == 0 && shape[dim] > 1) narrow.shape[dim] = 1;
  }
  return narrow;
}

void Layout::normalise() {
  const Layout plain = dense(dtype, shape);
  if (strides.size() != rank()) reject(strides.size(), " strides for ", rank(), " dimensions");
  const bool is_empty = elements() == 0;
  for (int dim = 0; dim < rank(); ++dim) {
    if (is_empty || shape[dim] == 1) {
      strides[dim] = plain.strides[dim];
      continue;
    }
    std::int64_t reach = 0;
    if (__builtin_mul_overflow(strides[dim], shape[dim] - 1, &reach) || reach > kMaxElements ||
        reach < -kMaxElements) {
      reject("stride ", strides[dim], " reaches further than 2^48 elements");
    }
  }
}

void append(std::string& text, const Layout& layout) {
  const auto& [dtype, shape, strides] = layout;
  text += concat(dtype, ":", shape);
  if (layout.is_dense()) return;
  // At rank 3 the two names mean the same.
  if (shape.size() >= 2 && layout.has_strides_of(Layout::transposed(dtype, shape))) {
    text += ":t";
  } else if (shape.size() >= 3 && layout.has_strides_of(Layout::channels_last(dtype, shape))) {
    text += ":nhwc";
  } else {
    text += concat(":s", strides);
  }
}

int merge_dimensions(std::span<Layout* const> layouts, int first, int last) {
  const Dims& shape = layouts[0]->shape;
  for (int dim = last - 1; dim >= first; --dim) {
    const auto continues_inner = [&](const Layout* layout) {
      return layout->strides[dim] == layout->strides[dim + 1] * shape[dim + 1];
    };
    const std::int64_t size = shape[dim];
    if (size != 1 && (dim + 1 == last || !std::ranges::all_of(layouts, continues_inner))) continue;
    for (Layout* layout : layouts) {
      layout->erase(dim);
      if (size != 1) layout->shape[dim] *= size;
    }
    --last;
  }
  return last;
}

}  // namespace opsel::dnn
