#pragma once

#include "dnn/core/algorithm.h"

namespace opsel::dnn {

// The base of the adapters: a subclass says which layout each operand should have instead.
class StagingAlgorithm : public Algorithm {
 public:
  // Copies are exact, so the traits are whatever the child's are.
  explicit StagingAlgorithm(std::string_view name)
      : Algorithm({name, "1", kReproducible | OPSEL_CAPTURE_SAFE}) {}

  bool is_preferred(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return false;
  }
  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const final;

 protected:
  // The operand's own layout, for one that needs no copy.
  virtual Layout staged_layout(const Problem& problem, int operand) const = 0;
  bool stages_anything(const Problem& problem) const;
};

}  // namespace opsel::dnn
