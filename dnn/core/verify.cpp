#include "dnn/core/verify.h"

#include <algorithm>
#include <cmath>

namespace opsel::dnn {
namespace {

Scalar rounded_to(DType dtype, const Scalar& value) {
  std::complex<double> element;
  store(dtype, &element, 0, value);
  return load(dtype, &element, 0);
}

// Results this small may be flushed to zero.
double smallest_normal(DType dtype) {
  if (dtype == DType::kF16) return 0;
  return unit_roundoff(dtype) < unit_roundoff(DType::kF32) ? 0x1p-1022 : 0x1p-126;
}

// Rounding keeps order, so a value within the slack, rounded once, lies between two such bounds.
Scalar bound(DType dtype, const Scalar& exact, double slack) {
  if (is_integer(dtype)) return rounded_to(dtype, exact);
  const auto moved = [slack](double part) { return std::isinf(part) ? part : part + slack; };
  const std::complex<double> value = to_complex(exact);
  return rounded_to(dtype, std::complex(moved(value.real()), moved(value.imag())));
}

bool is_between(double actual, double low, double high) {
  return std::isnan(low) ? std::isnan(actual) : actual >= low && actual <= high;
}

bool is_between(const Scalar& actual, const Scalar& low, const Scalar& high) {
  if (std::holds_alternative<std::int64_t>(actual)) return actual == low;
  return is_between(to_real(actual), to_real(low), to_real(high)) &&
         is_between(to_complex(actual).imag(), to_complex(low).imag(), to_complex(high).imag());
}

std::string text_of(const Scalar& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return concat(*integer);
  if (const auto* real = std::get_if<double>(&value)) return concat(*real);
  return concat("(", to_complex(value).real(), ", ", to_complex(value).imag(), ")");
}

}  // namespace

Expectation::Expectation(const Problem& problem, Data inputs, double operations)
    : problem_(problem),
      capacity_(static_cast<std::size_t>(std::clamp(operations / 64, 0x1p12, 0x1p21))) {
  if (problem.is_empty()) return;
  const Operator& op = *problem.op;
  const std::int64_t units = op.reference_units(problem);
  const double share = std::min(1.0, operations / std::max(1.0, op.operations(problem)));
  const std::int64_t count = std::min<std::int64_t>(
      units, std::max<std::int64_t>(4, std::llround(share * static_cast<double>(units))));
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t sampled = i < 2 ? i * (units - 1) : random_.between(0, units - 1);
    op.reference(problem, inputs, count == units ? i : sampled, *this);
  }
}

void Expectation::put(int operand, std::int64_t offset, const Scalar& exact, double slack) {
  // A reservoir sample bounds the memory, since one unit may be a very long row.
  const std::uint64_t place = ++seen_ <= capacity_ ? seen_ - 1 : random_.bits() % seen_;
  if (place >= capacity_) return;
  const DType dtype = problem_.operands[operand].layout.dtype;
  slack = (std::isnan(slack) ? 0 : slack) + smallest_normal(dtype);
  if (place == elements_.size()) elements_.emplace_back();
  elements_[place] = {operand, offset, exact, bound(dtype, exact, -slack),
                      bound(dtype, exact, slack)};
}

std::string Expectation::find_mismatch(Data outputs) const {
  for (const auto& [operand, offset, exact, low, high] : elements_) {
    const Scalar actual = load(problem_.operands[operand].layout.dtype, outputs[operand], offset);
    if (is_between(actual, low, high)) continue;
    return concat(problem_.name_of(operand), " at offset ", offset, " is ", text_of(actual),
                  ", not ", text_of(exact));
  }
  return {};
}

}  // namespace opsel::dnn
