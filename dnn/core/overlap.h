// Whether strided tensors share bytes. Interleaved views, such as column slices of one matrix, do
// not. The question is NP-hard, so a contrived layout that exhausts the search counts as sharing.
#pragma once

#include <cstdint>

#include "dnn/core/layout.h"

namespace opsel::dnn {

// `distance` is b's address minus a's.
bool overlaps(const Layout& a, const Layout& b, std::int64_t distance);
bool overlaps_itself(const Layout& layout);

}  // namespace opsel::dnn
