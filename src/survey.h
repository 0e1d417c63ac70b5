#pragma once

#include <string>
#include <vector>

#include "algo_cache/record.h"
#include "src/context.h"
#include "src/policy.h"

namespace opsel::runtime {

// What opsel_report shows.
struct Survey {
  struct Entry {
    cache::Candidate candidate;
    std::string refusal = {};
  };

  std::string problem;
  std::string machine;
  std::vector<Entry> entries = {};
  std::string pick = {};  // Choices, empty where nothing fits.
  std::string heuristic = {};
  opsel_source source = OPSEL_FROM_HEURISTIC;
};

Survey survey(Context& context, const dnn::Problem& problem, const Policy& policy,
              const opsel_survey_options& options);

}  // namespace opsel::runtime
