#include "dnn/cpu/matmul/epilogue.h"

#include <algorithm>
#include <numbers>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using enum Product::Part;

// x * sigmoid(y)
template <class D, class V>
HWY_INLINE V gated(D d, V x, V y) {
  return hn::Div(x, hn::Add(hn::Set(d, 1), exp_clamped(d, hn::Neg(y))));
}

// The normal distribution's tail by formula 26.2.17 of Abramowitz and Stegun, within 7.5e-8.
template <class D, class V>
HWY_INLINE V gelu(D d, V x) {
  const V one = hn::Set(d, 1);
  const V t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(d, 0.2316419F), one));
  V series = hn::Zero(d);
#pragma GCC unroll 5
  for (const double term : {1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530}) {
    constexpr double kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    series = hn::MulAdd(series, t, hn::Set(d, static_cast<float>(term * kDensityAtZero)));
  }
  const V tail =
      hn::Mul(hn::Mul(series, t), exp_clamped(d, hn::Mul(hn::Mul(x, x), hn::Set(d, -0.5F))));
  return hn::Mul(x, hn::IfNegativeThenElse(x, tail, hn::Sub(one, tail)));
}

template <class D, class V>
HWY_INLINE V activated(D d, V x, Activation activation) {
  using T = hn::TFromD<D>;
  if (activation == Activation::kRelu) return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), x);
  if constexpr (std::is_same_v<T, float>) {
    if (activation == Activation::kGelu) return gelu(d, x);
    if (activation == Activation::kSilu) return gated(d, x, x);
    const V slope = hn::MulAdd(hn::Mul(x, x), hn::Set(d, kGeluCubic), hn::Set(d, kGeluLinear));
    return gated(d, x, hn::Mul(x, slope));
  } else if constexpr (std::is_same_v<T, double>) {
    std::array<double, kLanes<D>> lanes;
    hn::StoreU(x, d, lanes.data());
    for (double& lane : lanes) lane = activate(activation, lane);
    return hn::LoadU(d, lanes.data());
  }
  return x;
}

// `count` columns of kWidth values each.
template <class T, int kWidth, class D>
HWY_INLINE hn::Vec<D> load_strided(D d, const std::byte* from, std::int64_t stride,
                                   std::int64_t count) {
  constexpr std::int64_t kSize = kWidth * sizeof(T);
  if (stride == kSize) return load_wide(d, reinterpret_cast<const T*>(from), count * kWidth);
  std::array<T, kLanes<D>> gathered{};
  for (int i = 0; i < count; ++i) hwy::CopyBytes<kSize>(from + i * stride, &gathered[i * kWidth]);
  return load_wide(d, gathered.data());
}

// Works in Value. Unless kFull, there is no activation, no scale, and no bias that varies by row.
// The factors are real, so a complex column is just kWidth = 2 values.
template <class Sum, class Value, class Out, bool kFull = true, int kWidth = 1>
struct Finisher {
  using D = hn::ScalableTag<Value>;
  using V = hn::Vec<D>;
  static constexpr bool kIsScaled = !std::is_same_v<Sum, Value>;
  static constexpr std::int64_t kColumns = kLanes<D> / kWidth;

  // Part of a row of a bias or scale, whatever its type and stride.
  static HWY_INLINE V load_row(const Strided& matrix, const std::byte* from, std::int64_t count) {
    const std::int64_t stride = matrix.column_stride;
    if constexpr (std::is_same_v<Value, float> && kWidth == 1) {
      if (matrix.dtype == DType::kBF16) return load_strided<BF16, 1>(D(), from, stride, count);
      if (matrix.dtype == DType::kF16) return load_strided<F16, 1>(D(), from, stride, count);
      return load_strided<float, 1>(D(), from, stride, count);
    } else {
      return load_strided<Out, kWidth>(D(), from, stride, count);
    }
  }

  static HWY_INLINE V factor(double value) {
    // An integer factor wraps, as its products do.
    using Exact = std::conditional_t<std::is_integral_v<Value>, std::int64_t, double>;
    return hn::Set(D(), static_cast<Value>(static_cast<Exact>(value)));
  }

  // One vector's width of columns, down all the rows.
  template <bool kWhole>
  static HWY_INLINE void strip(const Epilogue& epilogue, const Block& block, const Sums& sums,
                               std::int64_t product, std::int64_t offset, V alpha, V beta) {
    const D d;
    const std::int64_t lanes = kWhole ? kColumns : sums.columns - offset;
    const auto first = [&](Product::Part part, const Strided& matrix) {
      return matrix.at(block.origin[part] + product * block.next[part], sums.row,
                       sums.column + offset);
    };
    const std::byte* from = sums.data + product * sums.next + offset * kWidth * sizeof(Sum);
    std::byte* to = first(kOut, epilogue.out);
    const std::int64_t from_stride = sums.stride;
    const std::int64_t to_stride = epilogue.out.row_stride;
    const Strided& bias = epilogue.bias;
    if (kIsScaled && epilogue.b_scale.is_read) {
      alpha = hn::Mul(alpha, load_row(epilogue.b_scale, first(kBScale, epilogue.b_scale), lanes));
    }
    V added = hn::Zero(d);
    if (bias.is_read) added = hn::Mul(beta, load_row(bias, first(kBias, bias), lanes));

    for (std::int64_t row = 0, rows = sums.rows; row < rows; ++row) {
      V value;
      if constexpr (kIsScaled) {
        value =
            hn::ConvertTo(d, hn::LoadU(hn::Rebind<Sum, D>(), reinterpret_cast<const Sum*>(from)));
        if (const Strided& scale = epilogue.a_scale; scale.is_read) {
          const std::byte* of_row = first(kAScale, scale) + row * scale.row_stride;
          value = hn::Mul(value, hn::Set(d, *reinterpret_cast<const float*>(of_row)));
        }
      } else {
        value = hn::LoadU(d, reinterpret_cast<const Sum*>(from));
      }
      if (kFull && bias.is_read && bias.row_stride != 0) {
        added = hn::Mul(beta, load_row(bias, first(kBias, bias) + row * bias.row_stride, lanes));
      }
      value = hn::MulAdd(value, alpha, added);
      if constexpr (std::is_integral_v<Out> && sizeof(Out) < sizeof(Value)) {
        // Wrapped first, since narrowing saturates.
        constexpr int kSpare = 8 * (sizeof(Value) - sizeof(Out));
        value = std::is_signed_v<Out> ? hn::ShiftRight<kSpare>(hn::ShiftLeft<kSpare>(value))
                                      : hn::And(value, hn::Set(d, hwy::LimitsMax<Out>()));
      }
      if (kFull && epilogue.activation != Activation::kNone) {
        value = activated(d, value, epilogue.activation);
      }
      if (kWhole) {
        store_narrow(d, value, reinterpret_cast<Out*>(to));
      } else {
        store_narrow(d, value, reinterpret_cast<Out*>(to), lanes * kWidth);
      }
      from += from_stride;
      to += to_stride;
    }
  }

  static void run(const Epilogue& epilogue, const Block& block, const Sums& sums) {
    const V alpha = factor(epilogue.alpha);
    const V beta = factor(epilogue.beta);
    for (std::int64_t product = 0; product < block.count; ++product) {
      std::int64_t offset = 0;
      for (; offset + kColumns <= sums.columns; offset += kColumns) {
        strip<true>(epilogue, block, sums, product, offset, alpha, beta);
      }
      if (offset < sums.columns) strip<false>(epilogue, block, sums, product, offset, alpha, beta);
    }
  }
};

}  // namespace

void make_added_row(const Epilogue& epilogue, const std::byte* bias, std::int64_t columns,
                    float* row) {
  using Floats = Finisher<float, float, float>;
  const Floats::D d;
  for (std::int64_t i = 0; i < columns; i += Floats::kColumns) {
    const std::int64_t lanes = std::min(Floats::kColumns, columns - i);
    hn::StoreU(epilogue.bias.is_read
                   ? hn::Mul(Floats::factor(epilogue.beta),
                             Floats::load_row(epilogue.bias, bias + i * epilogue.bias.column_stride,
                                              lanes))
                   : hn::Zero(d),
               d, row + i);
  }
}

decltype(Epilogue::kernel) select_epilogue(const Epilogue& epilogue) {
  const DType out = epilogue.out.dtype;
  using std::int32_t, std::int64_t;
  switch (out) {
    case DType::kF64:
      return Finisher<double, double, double>::run;
    case DType::kU8:
      return Finisher<int32_t, int32_t, std::uint8_t>::run;
    case DType::kI16:
      return Finisher<int32_t, int32_t, std::int16_t>::run;
    case DType::kI32:
      return Finisher<int32_t, int32_t, int32_t>::run;
    case DType::kI64:
      return Finisher<int64_t, int64_t, int64_t>::run;
    case DType::kC64:
      return Finisher<float, float, float, true, 2>::run;
    case DType::kC128:
      return Finisher<double, double, double, true, 2>::run;
    default:
      break;
  }
  return visit_f32_or_half(out, [&]<class Out> {
    if (epilogue.sum == DType::kI32) return &Finisher<std::int32_t, float, Out>::run;
    return !epilogue.is_affine ? &Finisher<float, float, Out>::run
                               : &Finisher<float, float, Out, false>::run;
  });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

Epilogue::Epilogue(const Product& product, Isa isa)
    : alpha(product.alpha),
      beta(product.beta),
      activation(product.activation),
      bias(product[Product::kBias]),
      a_scale(product[Product::kAScale]),
      b_scale(product[Product::kBScale]),
      out(product[Product::kOut]),
      sum(sum_type(product[Product::kA].dtype)),
      is_identity(out.dtype == sum && alpha == 1 && !bias.is_read &&
                  activation == Activation::kNone),
      is_affine(sum == DType::kF32 && activation == Activation::kNone &&
                (!bias.is_read || bias.row_stride == 0)),
      added_kernel(OPSEL_FOR_ISA(isa, make_added_row)),
      kernel(OPSEL_FOR_ISA(isa, select_epilogue)(*this)) {}

}  // namespace opsel::dnn::cpu
#endif
