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

// One value for each of `rank` dimensions, none below `least`. `name` is for the error.
Dims per_dimension(const Dims& values, int rank, std::string_view name, std::int64_t least);
// One field of the last `rank` axes.
Dims collect(const Window& window, int rank, std::int64_t Axis::* field);

}  // namespace opsel::dnn
