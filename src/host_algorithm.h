#pragma once

#include <memory>

#include "dnn/core/algorithm.h"
#include "opsel/host.h"

namespace opsel::runtime {

// A host's kernel as one of ours. Trusts none of the values in `given`.
std::unique_ptr<const dnn::Algorithm> make_host_algorithm(const opsel_algorithm& given);

}  // namespace opsel::runtime
