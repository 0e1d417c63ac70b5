#include "test/conformance/generators.h"

#include <map>

namespace opsel::test {

std::string random_matmul(std::string_view op, dnn::Random& random);
std::string random_pooling(std::string_view op, dnn::Random& random);
std::string random_segment_matmul(std::string_view op, dnn::Random& random);
std::string random_grouped_matmul(std::string_view op, dnn::Random& random);
std::string random_scan(std::string_view op, dnn::Random& random);
std::string random_reduction(std::string_view op, dnn::Random& random);

Generator generator_for(std::string_view op) {
  static const std::map<std::string_view, Generator> table = {
      {"matmul", random_matmul},
      {"max_pool", random_pooling},
      {"avg_pool", random_pooling},
      {"adaptive_max_pool", random_pooling},
      {"adaptive_avg_pool", random_pooling},
      {"max_pool_backward", random_pooling},
      {"avg_pool_backward", random_pooling},
      {"adaptive_avg_pool_backward", random_pooling},
      {"segment_matmul", random_segment_matmul},
      {"segment_matmul_weight_grad", random_segment_matmul},
      {"grouped_matmul", random_grouped_matmul},
      {"cumsum", random_scan},
      {"cumprod", random_scan},
      {"logcumsumexp", random_scan},
      {"cummax", random_scan},
      {"cummin", random_scan},
      {"sum", random_reduction},
      {"mean", random_reduction},
      {"prod", random_reduction},
      {"logsumexp", random_reduction},
      {"amax", random_reduction},
      {"amin", random_reduction},
  };
  return table.contains(op) ? table.at(op) : nullptr;
}

}  // namespace opsel::test
