#include "dnn/cpu/reference.h"

#include <memory>

namespace opsel::dnn::cpu {
namespace {

class StoringSink final : public ReferenceSink {
 public:
  StoringSink(const Problem& problem, Data data) : problem_(problem), data_(data) {}

  void put(int operand, std::int64_t offset, const Scalar& exact, double /*slack*/) override {
    store(problem_.operands[operand].layout.dtype, data_[operand], offset, exact);
  }

 private:
  const Problem& problem_;
  Data data_;
};

class ReferencePlan final : public Plan {
 public:
  ReferencePlan(const Problem& problem, const Machine& machine)
      : problem_(problem),
        units_(problem.is_empty() ? 0 : problem.op->reference_units(problem)),
        threads_(machine.threads_for(problem.op->operations(problem))) {}

  void exec(const Call& call) const override {
    parallel_ranges(call.executor, threads_, units_,
                    [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                      StoringSink sink(problem_, call.data);
                      for (std::int64_t unit = begin; unit < end; ++unit) {
                        problem_.op->reference(problem_, call.data, unit, sink);
                      }
                    });
  }

 private:
  Problem problem_;
  std::int64_t units_;
  int threads_;
};

class Reference final : public Algorithm {
 public:
  Reference() : Algorithm({"reference", "1", kReproducible | OPSEL_NAIVE}) {}

  Availability is_available(const Problem& /*problem*/, const Machine& /*machine*/) const override {
    return kAvailable;
  }
  PlanPtr build(const Problem& problem, const Config& /*config*/, Builder& builder) const override {
    return std::make_unique<ReferencePlan>(problem, builder.machine());
  }
};

}  // namespace

const Algorithm& reference() {
  static const Reference algorithm;
  return algorithm;
}

}  // namespace opsel::dnn::cpu
