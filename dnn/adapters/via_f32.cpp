#include "dnn/adapters/adapters.h"
#include "dnn/adapters/staging.h"

namespace opsel::dnn {
namespace {

class ViaFloat32 final : public StagingAlgorithm {
 public:
  ViaFloat32(std::string_view name, DType half) : StagingAlgorithm(name), half_(half) {}

  Availability is_available(const Problem& problem, const Machine& /*machine*/) const override {
    if (stages_anything(problem)) return kAvailable;
    return half_ == DType::kBF16 ? "no operand is bf16" : "no operand is f16";
  }

 private:
  // The order of dimensions and any broadcast are kept, so that conversion is a straight pass.
  Layout staged_layout(const Problem& problem, int operand) const override {
    const Layout& given = problem.operands[operand].layout;
    if (given.dtype != half_) return given;
    Layout wide =
        Layout::dense_in_order(DType::kF32, given.without_broadcast().shape, given.memory_order())
            .broadcast_to(given.shape);
    wide.normalise();
    return wide;
  }

  DType half_;
};

}  // namespace

const Algorithm& bf16_via_f32() {
  static const ViaFloat32 algorithm("bf16_via_f32", DType::kBF16);
  return algorithm;
}

const Algorithm& f16_via_f32() {
  static const ViaFloat32 algorithm("f16_via_f32", DType::kF16);
  return algorithm;
}

}  // namespace opsel::dnn
