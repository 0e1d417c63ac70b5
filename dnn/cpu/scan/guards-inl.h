// A guard says whether a step of a scan was sound. It takes evidence from each vector of elements
// and running values, and merges that of several vectors, so that one test serves them all.
#if defined(OPSEL_DNN_CPU_SCAN_GUARDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_SCAN_GUARDS_INL_H_
#undef OPSEL_DNN_CPU_SCAN_GUARDS_INL_H_
#else
#define OPSEL_DNN_CPU_SCAN_GUARDS_INL_H_
#endif

#include <bit>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

template <class L>
struct Finite {
  using V = hn::Vec<hn::ScalableTag<L>>;

  static HWY_INLINE V evidence(V /*x*/, V running) { return running; }
  static HWY_INLINE V merge(V first, V second) { return hn::Add(first, second); }
  static HWY_INLINE auto is_sound(V evidence) {
    if constexpr (kHasMaskRegisters) return hn::IsFinite(evidence);
    // Half the instructions of Highway's.
    return hn::Lt(hn::Abs(evidence), hn::Inf(hn::ScalableTag<L>()));
  }
};

template <class L>
struct AtMost {
  using V = hn::Vec<hn::ScalableTag<L>>;
  using Mask = hn::Mask<hn::ScalableTag<L>>;

  HWY_INLINE Mask evidence(V x, V /*running*/) const { return hn::Le(x, limit); }
  static HWY_INLINE Mask merge(Mask first, Mask second) { return hn::And(first, second); }
  static HWY_INLINE Mask is_sound(Mask evidence) { return evidence; }

  V limit;
};

// Keeps the sizes of running products in a range. Each subtree of a product is the ratio of two
// running products, so a range of up to half the type's keeps subtrees from overflow and underflow.
template <class L>
class Window {
 public:
  using D = hn::ScalableTag<L>;
  using Bits = hwy::MakeUnsigned<L>;
  using DU = hn::RebindToUnsigned<D>;
  static constexpr Bits kSize = ~Bits{0} >> 1;

  // `exponents` biased exponents from `lowest` on, a power of two of them.
  HWY_INLINE void open(Bits lowest, Bits exponents) {
    constexpr int kShift = hwy::MantissaBits<L>();
    low_ = hn::Set(DU(), lowest << kShift);
    outside_ = hn::Set(DU(), kSize & -(exponents << kShift));
  }
  HWY_INLINE void allow_only(L size) {
    low_ = hn::Set(DU(), std::bit_cast<Bits>(size));
    outside_ = hn::Set(DU(), kSize);
  }

  HWY_INLINE hn::Vec<DU> evidence(hn::Vec<D> /*x*/, hn::Vec<D> running) const {
    return hn::Sub(hn::BitCast(DU(), running), low_);
  }
  static HWY_INLINE hn::Vec<DU> merge(hn::Vec<DU> first, hn::Vec<DU> second) {
    return hn::Or(first, second);
  }
  HWY_INLINE hn::Mask<D> is_sound(hn::Vec<DU> evidence) const {
    return hn::RebindMask(D(), hn::Eq(hn::And(evidence, outside_), hn::Zero(DU())));
  }

 private:
  hn::Vec<DU> low_;
  hn::Vec<DU> outside_;
};

// In a tree, since the stores wait for it.
template <int kFirst, int kCount, class Carry, class Vectors, class States>
HWY_INLINE auto evidence_of(const Carry* carries, int carry_step, const Vectors& x,
                            const States& after) {
  if constexpr (kCount == 1) {
    return carries[kFirst * carry_step].guard.evidence(x[kFirst], after[kFirst][0]);
  } else {
    return carries->guard.merge(
        evidence_of<kFirst, kCount / 2>(carries, carry_step, x, after),
        evidence_of<kFirst + kCount / 2, kCount / 2>(carries, carry_step, x, after));
  }
}

// Judges vectors of elements and the states after them. They share a carry if `carry_step` is 0.
template <class Carry, class Vectors, class States, class Count>
HWY_INLINE bool are_sound(const Carry* carries, int carry_step, const Vectors& x,
                          const States& after, Count count) {
  if constexpr (Carry::kMayFail) {
    const typename Carry::D d;
    const auto is_sound = carries->guard.is_sound(
        evidence_of<0, std::tuple_size_v<Vectors>>(carries, carry_step, x, after));
    if constexpr (std::is_same_v<Count, Whole>) {
      return hn::AllTrue(d, is_sound);
    } else {
      return hn::AllFalse(d, hn::AndNot(is_sound, hn::FirstN(d, count)));
    }
  }
  return true;
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
