#pragma once

#include <vector>

#include "dnn/core/problem.h"
#include "dnn/core/registry.h"
#include "opsel/opsel.h"

namespace opsel::runtime {

// Reads a host's structs, trusting none of their values. Operands keep the host's order.
dnn::Description read_description(const opsel_description& given, const dnn::Registry& registry);

// Refuses null pointers, ranks and types that would make `given` unsafe to walk.
void check_structure(const opsel_description& given);

// The C view of a problem's operands, which points into it.
std::vector<opsel_operand> operands_of(const dnn::Problem& problem);

}  // namespace opsel::runtime
