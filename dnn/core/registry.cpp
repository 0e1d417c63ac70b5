#include "dnn/core/registry.h"

#include "dnn/core/operator.h"

namespace opsel::dnn {

const Operator& Registry::find_operator(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Row& row : rows_) {
    if (row.op->name() == name) return *row.op;
    names.push_back(row.op->name());
  }
  return *rows_[find_name(name, names, "operator")].op;
}

std::span<const Algorithm* const> Registry::algorithms(const Operator& op) const {
  for (const Row& row : rows_) {
    if (row.op == &op) return row.algorithms;
  }
  return {};
}

}  // namespace opsel::dnn
