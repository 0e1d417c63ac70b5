#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace opsel::dnn {

class Algorithm;
class Operator;

// The operators that a device runs, each with its algorithms in order of preference.
class Registry {
 public:
  struct Row {
    const Operator* op;
    std::vector<const Algorithm*> algorithms;
  };

  explicit Registry(std::vector<Row> rows) : rows_(std::move(rows)) {}

  std::span<const Row> rows() const { return rows_; }
  // The error suggests the nearest name.
  const Operator& find_operator(std::string_view name) const;
  // Empty for an operator that the device lacks.
  std::span<const Algorithm* const> algorithms(const Operator& op) const;

 private:
  std::vector<Row> rows_;
};

}  // namespace opsel::dnn
