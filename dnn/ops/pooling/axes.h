// From the attributes that a caller writes to checked axes.
#pragma once

#include "dnn/core/dims.h"
#include "dnn/ops/pooling/window.h"

namespace opsel::dnn {

// Lists hold one value, or one for each dimension. Padding may also hold all the starts, then all
// the ends.
struct WindowAttributes {
  Dims kernel;
  Dims stride;
  Dims padding;
  Dims dilation;
  bool ceil_mode = false;
  bool counts_padding = false;
};

// These take spatial sizes, and refuse what has no meaning.
Window sliding_window(const Dims& input, const WindowAttributes& attributes);
Window adaptive_window(const Dims& input, const Dims& output);

// Calls visit(output) for each window that holds this input position.
template <class Visit>
void for_each_window(const Axis& axis, std::int64_t position, Visit visit) {
  const OutputRange range = axis.windows_across(position);
  for (std::int64_t at = range.begin; at < range.end; ++at) {
    if (axis.holds(at, position)) visit(at);
  }
}

// One value for each of `rank` dimensions, none below `least`. `name` is for the error.
Dims per_dimension(const Dims& values, int rank, std::string_view name, std::int64_t least);
// One field of the last `rank` axes.
Dims collect(const Window& window, int rank, std::int64_t Axis::* field);

}  // namespace opsel::dnn
