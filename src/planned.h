#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/core/choice.h"

namespace opsel::runtime {

// A plan with what the chooser knows of it, or else the reason why there is none.
struct Planned {
  dnn::PlanPtr plan = {};
  dnn::Choice choice;
  std::string refusal = {};
  std::string revisions = {};  // Of the choice's algorithms, parents first.
  std::string packed_format = {};
  std::int64_t workspace = 0;  // In aligned bytes.
  dnn::Traits traits = 0;
  std::vector<dnn::Problem> child_problems = {};  // Canonical, one for each child.
  opsel_source source = OPSEL_FROM_HEURISTIC;
};

}  // namespace opsel::runtime
