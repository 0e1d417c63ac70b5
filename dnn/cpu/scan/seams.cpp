#include "dnn/cpu/scan/seams.h"

#include <algorithm>
#include <cmath>

#include "dnn/core/element_type.h"
#include "dnn/cpu/fold/loop.h"

namespace opsel::dnn::cpu {
namespace {

template <class T>
double close_seam_as(double previous, const SummedPart& part) {
  T* out = reinterpret_cast<T*>(part.out);
  if (!std::isfinite(previous)) {
    // The sum overflowed inside the previous part, which its total did not show.
    for (std::int64_t i = 0; i < part.length; ++i) {
      out[i * part.step] = convert<T>(previous + convert<double>(out[i * part.step]));
    }
    return previous + part.end;
  }
  // Leading results between the two starting values differ from either only by rounding.
  const auto as_stored = [](double sum) { return convert<double>(convert<T>(sum)); };
  const auto [low, high] = std::minmax({as_stored(previous), as_stored(part.start)});
  if (low == high) return part.end;
  const auto is_between = [&](double sum) { return sum >= low && sum <= high; };
  for (std::int64_t i = 0; i < part.length; ++i) {
    if (!is_between(convert<double>(out[i * part.step]))) return part.end;
    out[i * part.step] = convert<T>(previous);
  }
  return is_between(as_stored(part.end)) ? previous : part.end;
}

}  // namespace

double close_seam(DType dtype, double previous, const SummedPart& part) {
  if (dtype == DType::kF64) return close_seam_as<double>(previous, part);
  return visit_f32_or_half(dtype, [&]<class T> { return close_seam_as<T>(previous, part); });
}

}  // namespace opsel::dnn::cpu
