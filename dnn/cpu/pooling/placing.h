// Max pooling's backward pass for windows that did not overlap. No index repeats then, so gradients
// can be moved as they are, with no sums and no conversions.
#pragma once

#include <cstdint>

#include "dnn/cpu/pooling/pass.h"

namespace opsel::dnn::cpu::pooling {

// Whether every operand is dense in this format, and the sizes leave room for such windows.
bool may_place(const Pooling& pooling, bool has_channels_last);

// With channels last, `planes` are all of an image's. It gives the bits that adding to zero would,
// or else returns false and leaves those planes undefined.
bool place_gradients(const Pooling& pooling, bool has_channels_last, const Pointers& data,
                     std::int64_t image, Range planes);

}  // namespace opsel::dnn::cpu::pooling
