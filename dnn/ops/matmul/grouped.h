#pragma once

#include "dnn/core/operator.h"
#include "dnn/ops/matmul/product.h"

namespace opsel::dnn {

// out[i] = a[i] @ b[i] + bias[i], for lists of matrices with unrelated shapes and strides.
const Operator& grouped_matmul_operator();

int group_count(const Problem& problem);
Product group_product(const Problem& problem, int group);
// One group as a matmul problem, whose operands are a, b, the bias if there is one, and out.
Problem group_problem(const Problem& problem, int group);

}  // namespace opsel::dnn
