// Picks among the copies of a function that Highway compiled, by the plan's own instruction set.
// Highway's dispatch is not used: its state is global, and so shared with the host.
#pragma once

#include <hwy/highway.h>

#include "dnn/core/device.h"

namespace opsel::dnn::cpu {

template <class Function>
Function for_isa(Isa isa, Function baseline, std::type_identity_t<Function> avx2,
                 std::type_identity_t<Function> avx512,
                 std::type_identity_t<Function> avx512_bf16) {
  // A copy is null where the compiler's flags already imply more than its target.
  if (isa >= Isa::kAvx512Bf16 && avx512_bf16 != nullptr) return avx512_bf16;
  if (isa >= Isa::kAvx512 && avx512 != nullptr) return avx512;
  if (isa >= Isa::kAvx2 && avx2 != nullptr) return avx2;
  return baseline;
}

}  // namespace opsel::dnn::cpu

// Use it under HWY_ONCE, in the namespace that encloses HWY_NAMESPACE.
#define OPSEL_FOR_ISA(isa, function)                                                         \
  ::opsel::dnn::cpu::for_isa(isa, &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                             HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX3_ZEN4(function))
