#include "dnn/ops/matmul/product.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <type_traits>

namespace opsel::dnn {
namespace {

using enum Product::Part;

// Number is double, complex, or unsigned for integers, so that they wrap.
template <class Number>
Number number_of(const Scalar& value) {
  if constexpr (std::is_integral_v<Number>) {
    return to_integer(value);
  } else if constexpr (std::is_floating_point_v<Number>) {
    return to_real(value);
  } else {
    return to_complex(value);
  }
}

// What the math mode adds to the relative error. TF32 cuts both factors to 11 bits. Reduced math
// may also approximate tanh about as roughly, and round a few partial sums to the output's type.
double permitted_error(const Product& product) {
  constexpr double kTf32 = 0x1p-9;
  const double roundoff = unit_roundoff(product[kOut].dtype);
  if (product.math == MathMode::kStrict || roundoff < unit_roundoff(DType::kF32)) return 0;
  if (product.math == MathMode::kReduced) return kTf32 + 8 * roundoff;
  return is_half(product[kA].dtype) ? 0 : kTf32;
}

template <class Number>
void reference_element(const Product& product, Data data, const Product::Offsets& offsets,
                       std::int64_t row, std::int64_t column, ReferenceSink& sink) {
  const auto offset = [&](Product::Part part, std::int64_t i, std::int64_t j) {
    return offsets[part] + i * product[part].row_stride + j * product[part].column_stride;
  };
  const auto read = [&](Product::Part part, std::int64_t i, std::int64_t j) {
    return number_of<Number>(
        load(product[part].dtype, data[product[part].operand], offset(part, i, j)));
  };
  const auto size = [](Number number) {
    if constexpr (std::is_integral_v<Number>)
      return 0.0;
    else
      return std::abs(number);
  };

  Number sum = 0;
  double magnitude = 0;
  for (std::int64_t k = 0; k < product.depth; ++k) {
    const Number term = read(kA, row, k) * read(kB, k, column);
    sum += term;
    magnitude += size(term);
  }
  auto scale = number_of<Number>(product.alpha);
  for (const Product::Part part : {kAScale, kBScale}) {
    if (product[part].is_read()) scale *= read(part, row, column);
  }
  const Number bias =
      product[kBias].is_read() ? number_of<Number>(product.beta) * read(kBias, row, column) : 0;
  const Number value = scale * sum + bias;

  // Rounding errors in a sum of random terms grow as the root of their number. With both factors
  // broadcast along the depth the terms are equal, and the errors add up.
  const bool are_equal = product[kA].column_stride == 0 && product[kB].row_stride == 0;
  const double growth = are_equal ? product.depth : 2 * std::sqrt(product.depth);
  const DType out = product[kOut].dtype;
  const double roundoff = std::min(unit_roundoff(out), unit_roundoff(DType::kF32));
  const double slack = (roundoff * (16 + growth) + permitted_error(product)) *
                       (size(scale) * magnitude + size(bias));
  Scalar exact;
  if constexpr (std::is_integral_v<Number>) {
    // Wrap first, as a kernel of this type would have.
    std::int64_t wrapped = 0;
    store(out, &wrapped, 0, static_cast<std::int64_t>(value));
    wrapped = load_integer(out, &wrapped, 0);
    exact = product.activation == Activation::kRelu ? std::max<std::int64_t>(wrapped, 0) : wrapped;
  } else if constexpr (std::is_floating_point_v<Number>) {
    exact = activate(product.activation, value);
  } else {
    exact = value;
  }
  sink.put(product[kOut].operand, offset(kOut, row, column), exact, slack);
}

}  // namespace

std::vector<AttributeSpec> product_attributes() {
  using Kind = AttributeSpec::Kind;
  return {
      {"alpha", Kind::kReal, 1.0},
      {"beta", Kind::kReal, 1.0},
      {"activation", Kind::kName, std::int64_t{0}, {"none", "relu", "gelu", "gelu_tanh", "silu"}}};
}

void Product::set(Part part, int operand, const Layout& layout) {
  if (part == kA) depth = alpha == 0 ? 0 : layout.shape[-1];
  if (part == kB) stored_depth = layout.shape[-2];
  if (part == kOut) {
    rows = layout.shape[-2];
    columns = layout.shape[-1];
  }
  const bool is_read = part == kOut || (part == kBias ? beta : alpha) != 0;
  parts[part] = {is_read ? operand : -1, layout.dtype, layout.strides[-2], layout.strides[-1]};
  // A single column is as contiguous as a row can be, whatever its stride says.
  if (layout.shape[-1] == 1 && (part <= kB || part == kOut)) parts[part].column_stride = 1;
}

DType product_type(const Description& problem, DType a, DType b, bool is_scaled) {
  const bool is_int8 = is_int8_product(a, b);
  const bool widens_b = a == DType::kF32 && is_half(b);
  if (a == DType::kBool || (a != b && !is_int8 && !widens_b)) {
    reject(problem.op->name(), " cannot multiply ", a, " by ", b,
           "; it takes two of one number type, f32 by bf16 or f16, or u8 by i8");
  }
  if (is_scaled && !is_int8) reject("scales need i8 or u8 times i8");
  return is_scaled ? DType::kF32 : is_int8 ? DType::kI32 : a;
}

void check_attributes(const Description& problem, DType out) {
  const auto activation = static_cast<Activation>(problem.integer(kActivation));
  if (!is_float(out) && activation > (is_integer(out) ? Activation::kRelu : Activation::kNone)) {
    reject("this activation is not defined for ", out);
  }
  for (const int factor : {kAlpha, kBeta}) {
    const double value = problem.real(factor);
    const std::string_view name = problem.op->attributes()[factor].name;
    if (is_integer(out) && (value != std::trunc(value) || std::abs(value) > 0x1p53)) {
      reject(name, " must be a whole number, at most 2^53, for ", out);
    }
    if (unit_roundoff(out) >= unit_roundoff(DType::kF32) && value != 0 &&
        !std::isnormal(static_cast<float>(value))) {
      reject(name, " is out of the range of f32");
    }
  }
}

void check_bias_type(DType bias, DType out) {
  if (bias != out && (!is_f32_or_half(bias) || !is_f32_or_half(out))) {
    reject("operand bias must be ", is_f32_or_half(out) ? "f32, bf16 or f16" : name_of(out),
           ", not ", bias);
  }
}

bool allows_product_type(DType a, DType wanted, bool is_scaled) {
  return is_scaled ? is_f32_or_half(wanted) : is_half(a) && wanted == DType::kF32;
}

bool has_awkward_strides(const Layout& layout, bool is_output) {
  const auto is_contiguous = [&](int dim) { return layout.strides[dim] == 1; };
  if (layout.rank() < 2 || layout.elements() == 0) return false;
  return !is_contiguous(-1) && (is_output || !is_contiguous(-2));
}

void reference_product(const Product& product, Data data, const Product::Offsets& offsets,
                       std::int64_t row, std::int64_t run, ReferenceSink& sink) {
  const DType out = product[kOut].dtype;
  const auto element = is_integer(out)   ? reference_element<std::uint64_t>
                       : is_complex(out) ? reference_element<std::complex<double>>
                                         : reference_element<double>;
  const std::int64_t end = std::min(product.columns, (run + 1) * kReferenceColumns);
  for (std::int64_t column = run * kReferenceColumns; column < end; ++column) {
    element(product, data, offsets, row, column, sink);
  }
}

}  // namespace opsel::dnn
