#include "dnn/cpu/matmul/finish_kernel.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/matmul/finish_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

// Works in Value. The factors are real, so a complex column is just kWidth = 2 values.
template <class Sum, class Value, class Out, int kWidth = 1>
struct Finisher {
  using D = hn::ScalableTag<Value>;
  using V = hn::Vec<D>;
  static constexpr bool kIsF32 = std::is_same_v<Value, float> && kWidth == 1;
  static constexpr std::int64_t kColumns = kLanes<D> / kWidth;

  template <class T>
  static HWY_NOINLINE void gather(const std::byte* from, std::int64_t stride, std::int64_t count,
                                  T* to) {
    for (std::int64_t i = 0; i < count; ++i) {
      hwy::CopyBytes<kWidth * sizeof(T)>(from + i * stride, to + i * kWidth);
    }
  }

  template <class T>
  static HWY_INLINE V load_as(const std::byte* from, std::int64_t stride, std::int64_t count) {
    const auto* values = reinterpret_cast<const T*>(from);
    if (stride == kWidth * sizeof(T)) return load_wide(D(), values, count * kWidth);
    if (stride == 0) {
      // Highway has no broadcast of a half type, so its bits go as an integer.
      const hn::Rebind<T, D> narrow;
      const hn::RebindToUnsigned<decltype(narrow)> bits;
      const auto repeated = [&](int i) HWY_ATTR {
        const auto one = hwy::BitCastScalar<hn::TFromD<decltype(bits)>>(values[i]);
        return widen<T>(D(), hn::BitCast(narrow, hn::Set(bits, one)));
      };
      return kWidth == 1 ? repeated(0) : hn::OddEven(repeated(1), repeated(0));
    }
    std::array<T, kLanes<D>> gathered{};
    gather(from, stride, count, gathered.data());
    return load_wide(D(), gathered.data());
  }

  // `count` columns of the bias, whatever its type and stride.
  static HWY_INLINE V load_bias(const Finish& finish, const std::byte* from, std::int64_t count) {
    const std::int64_t stride = finish.bias.column_stride;
    if constexpr (kIsF32) {
      if (finish.bias_type == DType::kBF16) return load_as<BF16>(from, stride, count);
      if (finish.bias_type == DType::kF16) return load_as<F16>(from, stride, count);
    }
    return load_as<std::conditional_t<kIsF32, float, Out>>(from, stride, count);
  }

  static HWY_INLINE V factor(double value) {
    // An integer factor wraps, as its products do.
    using Exact = std::conditional_t<std::is_integral_v<Value>, std::int64_t, double>;
    return hn::Set(D(), static_cast<Value>(static_cast<Exact>(value)));
  }

  static HWY_INLINE V load_sums(const std::byte* from) {
    const auto sums = hn::LoadU(hn::Rebind<Sum, D>(), reinterpret_cast<const Sum*>(from));
    if constexpr (std::is_same_v<Sum, Value>) {
      return sums;
    } else {
      return hn::ConvertTo(D(), sums);
    }
  }

  // One vector's width of columns, down all the rows. Unless kVaries, all rows are treated alike.
  template <bool kWhole, bool kVaries>
  static HWY_INLINE void strip(const Finish& finish, std::int64_t column, V alpha, V beta) {
    const D d;
    const std::int64_t count = kWhole ? kColumns : finish.columns - column;
    const auto& [sums, out, bias, a_scale, b_scale] =
        std::tie(finish.sums, finish.out, finish.bias, finish.a_scale, finish.b_scale);
    if constexpr (kIsF32) {
      if (b_scale.data != nullptr) {
        alpha = hn::Mul(alpha, load_as<float>(b_scale.at(0, column), b_scale.column_stride, count));
      }
    }
    V added = hn::Zero(d);
    if (!kVaries && bias.data != nullptr) {
      added = hn::Mul(beta, load_bias(finish, bias.at(0, column), count));
    }
    for (std::int64_t row = 0; row < finish.rows; ++row) {
      V value = load_sums(sums.data + row * sums.row_stride + column * kWidth * sizeof(Sum));
      if constexpr (kIsF32 && kVaries) {
        if (a_scale.data != nullptr) {
          value = hn::Mul(value, hn::Set(d, *reinterpret_cast<const float*>(a_scale.at(row, 0))));
        }
      }
      if (kVaries && bias.data != nullptr) {
        added = hn::Mul(beta, load_bias(finish, bias.at(row, column), count));
      }
      value = hn::MulAdd(value, alpha, added);
      if constexpr (std::is_integral_v<Out> && sizeof(Out) < sizeof(Value)) {
        // Wrapped first, since narrowing saturates.
        constexpr int kSpare = 8 * (sizeof(Value) - sizeof(Out));
        value = std::is_signed_v<Out> ? hn::ShiftRight<kSpare>(hn::ShiftLeft<kSpare>(value))
                                      : hn::And(value, hn::Set(d, hwy::LimitsMax<Out>()));
      }
      if (finish.has_relu) value = hn::IfThenZeroElse(hn::Lt(value, hn::Zero(d)), value);
      Out* const to = reinterpret_cast<Out*>(out.data + row * out.row_stride) + column * kWidth;
      if (kWhole) {
        store_narrow(d, value, to);
      } else {
        store_narrow(d, value, to, count * kWidth);
      }
    }
  }

  template <bool kVaries>
  static HWY_NOINLINE void strips(const Finish& given) {
    const Finish finish = given;  // Which the stores cannot change.
    const V alpha = factor(finish.alpha);
    const V beta = factor(finish.beta);
    std::int64_t column = 0;
    for (; column + kColumns <= finish.columns; column += kColumns) {
      strip<true, kVaries>(finish, column, alpha, beta);
    }
    if (column < finish.columns) strip<false, kVaries>(finish, column, alpha, beta);
  }

  static void run(const Finish& finish) {
    const bool varies = finish.a_scale.data != nullptr ||
                        (finish.bias.data != nullptr && finish.bias.row_stride != 0);
    (varies ? strips<true> : strips<false>)(finish);
  }
};

}  // namespace

void make_added_row(const Finish& finish) {
  using Floats = Finisher<float, float, float>;
  const Floats::D d;
  const auto beta = Floats::factor(finish.beta);
  for (std::int64_t i = 0, columns = finish.columns; i < columns; i += Floats::kColumns) {
    const std::int64_t count = std::min(Floats::kColumns, columns - i);
    hn::StoreU(finish.bias.data == nullptr
                   ? hn::Zero(d)
                   : hn::Mul(beta, Floats::load_bias(finish, finish.bias.at(0, i), count)),
               d, reinterpret_cast<float*>(finish.out.data) + i);
  }
}

FinishKernel select_finish(DType sum, DType out) {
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
      return Finisher<float, float, float, 2>::run;
    case DType::kC128:
      return Finisher<double, double, double, 2>::run;
    default:
      return visit_f32_or_half(out, [&]<class Out> {
        return sum == DType::kI32 ? &Finisher<int32_t, float, Out>::run
                                  : &Finisher<float, float, Out>::run;
      });
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

FinishKernel finish_kernel(Isa isa, DType sum, DType out) {
  return OPSEL_FOR_ISA(isa, select_finish)(sum, out);
}

FinishKernel added_row_kernel(Isa isa) { return OPSEL_FOR_ISA(isa, make_added_row); }

}  // namespace opsel::dnn::cpu
#endif
