// The ways to access memory: all of a vector's lanes, or only its first.
#if defined(OPSEL_DNN_CPU_POOLING_PARTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_POOLING_PARTS_INL_H_
#undef OPSEL_DNN_CPU_POOLING_PARTS_INL_H_
#else
#define OPSEL_DNN_CPU_POOLING_PARTS_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "dnn/cpu/pooling/sweep.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE::pool {

// Kernels must be one function each, or their vectors would pass through memory.
#undef OPSEL_INLINED
#define OPSEL_INLINED HWY_ATTR __attribute__((always_inline))

struct AllLanes {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    return hn::LoadU(d, from);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> vector, D d, hn::TFromD<D>* to) const {
    hn::StoreU(vector, d, to);
  }
  HWY_INLINE bool reaches(std::int64_t /*lane*/) const { return true; }
  HWY_INLINE AllLanes after(std::int64_t /*lanes*/) const { return {}; }
};

struct FirstLanes {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    HWY_ASSUME(count >= 0 && count <= HWY_MAX_BYTES);
    return hn::LoadN(d, from, count);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> vector, D d, hn::TFromD<D>* to) const {
    HWY_ASSUME(count >= 0 && count <= HWY_MAX_BYTES);
    hn::StoreN(vector, d, to, count);
  }
  HWY_INLINE bool reaches(std::int64_t lane) const { return lane < count; }
  HWY_INLINE FirstLanes after(std::int64_t lanes) const { return {count - lanes}; }

  std::int64_t count;
};

// Without mask registers, a partial access is too much code to inline at every use.
struct CalledFirstLanes : FirstLanes {
  template <class D>
  HWY_NOINLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    return FirstLanes::load(d, from);
  }
  template <class D>
  HWY_NOINLINE void store(hn::Vec<D> vector, D d, hn::TFromD<D>* to) const {
    FirstLanes::store(vector, d, to);
  }
  HWY_INLINE CalledFirstLanes after(std::int64_t lanes) const { return {{count - lanes}}; }
};

// Better still, it reads on into the elements that follow, up to the end of a dense operand. So a
// load's other lanes may hold anything.
struct ReadingOn : CalledFirstLanes {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    const std::uintptr_t end = reinterpret_cast<std::uintptr_t>(from) + kLanes<D> * sizeof(*from);
    if (HWY_LIKELY(end <= readable_end)) return hn::LoadU(d, from);
    return CalledFirstLanes::load(d, from);
  }

  std::uintptr_t readable_end;
};

using FewLanes = std::conditional_t<kHasMaskRegisters, FirstLanes, ReadingOn>;

template <class Part = FewLanes>
HWY_INLINE Part few_lanes(std::int64_t count, const pooling::Operands& operands) {
  if constexpr (std::is_same_v<Part, FirstLanes>) {
    return {count};
  } else {
    return {{{count}}, operands.readable_end};
  }
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();

#endif
