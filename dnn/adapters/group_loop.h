#pragma once

#include <limits>
#include <utility>

#include "dnn/core/algorithm.h"

namespace opsel::dnn {

// Grouped matmul as one matmul sub-operator after another, each chosen for its own shape.
class GroupLoop final : public Algorithm {
 public:
  // What differs between devices.
  struct Rules {
    int most_groups;
    Availability too_many;
    // The heuristic prefers it when the mean group has more operations than this.
    double large_group = std::numeric_limits<double>::infinity();
    // Otherwise constant weights keep their own strides, and the children see plain operands.
    bool children_pack = true;
  };

  GroupLoop(Info info, const Rules& rules) : Algorithm(std::move(info)), rules_(rules) {}

  Availability is_available(const Problem& problem, const Machine& machine) const override;
  bool is_preferred(const Problem& problem, const Machine& machine) const override;
  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const override;

 private:
  Rules rules_;
};

}  // namespace opsel::dnn
