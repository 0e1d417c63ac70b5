#include "dnn/cpu/matmul/forms.h"

namespace opsel::dnn::cpu {

Forms Forms::of(DType a, DType b, Isa isa) {
  using enum TileForm;
  const auto same = [](TileForm form) { return Forms{form, form, form}; };
  switch (b) {
    case DType::kF32:
      return same(kF32);
    case DType::kF16:
      return {kF32ByF16, kF32, kF32ByF16};
    case DType::kBF16:
      if (isa < Isa::kAvx512Bf16) return {kF32ByBF16, kF32, kF32ByBF16};
      if (a == DType::kF32) return {kF32ByBF16Pairs, kF32, kF32ByBF16};
      return {kBF16ByBF16Pairs, kBF16ByBF16Pairs, kBF16ByBF16};
    case DType::kI8: {
      const TileForm quads = a == DType::kI8 ? kI8ByI8Quads : kU8ByI8Quads;
      return {quads, quads, std::nullopt};
    }
    case DType::kF64:
      return same(kF64);
    case DType::kI32:
      return same(kI32);
    case DType::kI64:
      return same(kI64);
    case DType::kC64:
      return same(kC64);
    case DType::kC128:
      return same(kC128);
    default:
      return {kI32, kI32, std::nullopt};
  }
}

}  // namespace opsel::dnn::cpu
