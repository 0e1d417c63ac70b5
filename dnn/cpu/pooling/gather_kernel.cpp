#include "dnn/cpu/pooling/gather_kernel.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dnn/cpu/pooling/gather_kernel.cpp"
#include <hwy/foreach_target.h>

#include "dnn/cpu/dispatch.h"
#include "dnn/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
using Positions = hn::RebindToUnsigned<D>;

HWY_INLINE hn::Vec<Positions> all(std::int64_t position) {
  return hn::Set(Positions(), static_cast<std::uint32_t>(position));
}

// The indices are known to lie in the plane, so their upper halves are zero.
HWY_INLINE hn::Vec<Positions> load_positions(const std::int64_t* indices) {
  const hn::ScalableTag<std::int64_t> wide;
  return hn::ConcatEven(Positions(),
                        hn::BitCast(Positions(), hn::LoadU(wide, indices + hn::Lanes(wide))),
                        hn::BitCast(Positions(), hn::LoadU(wide, indices)));
}

// Walks one vector of channels along a pair of rows. The row of gradients above reaches the upper
// one, and the pair's own row reaches both and is vouched for.
template <class T>
class Walker {
 public:
  HWY_INLINE Walker(const Pooling& pooling, const pooling::Pointers& data, std::int64_t image,
                    std::int64_t y)
      : height_(pooling.window.height),
        width_(pooling.window.width),
        from_step_(pooling.pooled.width),
        to_step_(pooling.image.width),
        y_(y) {
    for (int i = 0; i < 2; ++i) {
      const std::int64_t row = std::clamp<std::int64_t>(y - 1 + i, 0, height_.gradients - 1);
      const std::int64_t from = pooling.pooled.plane(image, 0) + pooling.pooled.pixel(0, row, 0);
      gradients_[i] = reinterpret_cast<const T*>(data.pooled) + from;
      indices_[i] = data.indices + from;
      exists_[i] = hn::SetMask(D(), row == y - 1 + i);
      const std::int64_t to = height_.first(y) + i;
      if (!height_.has_result(to)) continue;
      out_[i] = reinterpret_cast<T*>(data.image) + pooling.image.plane(image, 0) +
                pooling.image.pixel(0, to, 0);
    }
  }

  HWY_INLINE void walk(std::int64_t channel) {
    corner_ = all(height_.first(y_) * width_.results + width_.first(0));
    carried_.fill(hn::Zero(D()));
    step</*kIsInside=*/false>(channel, 0);
    std::int64_t x = 1;
    for (; x < width_.gradients - 1; ++x) step</*kIsInside=*/true>(channel, x);
    for (; x < width_.pairs(); ++x) step</*kIsInside=*/false>(channel, x);
  }

  HWY_INLINE bool vouches() const {
    return y_ >= height_.gradients || hn::AllTrue(Positions(), hn::Lt(furthest_, all(kReach)));
  }

 private:
  static constexpr std::int64_t kReach = 3;

  // A gradient in each lane, and how far its index lies from the square's corner.
  struct Source {
    HWY_INLINE V added_if_at(hn::Vec<Positions> place, V sum = hn::Zero(D())) const {
      const auto is_here = hn::RebindMask(D(), hn::Eq(distance, place));
      return kHasMaskRegisters ? hn::MaskedAddOr(sum, is_here, sum, gradient)
                               : hn::Add(sum, hn::IfThenElseZero(is_here, gradient));
    }

    V gradient;
    hn::Vec<Positions> distance;
  };

  HWY_INLINE Source read(int row, std::int64_t offset) const {
    return {hn::IfThenElseZero(exists_[row], load_wide(D(), gradients_[row] + offset)),
            hn::Sub(load_positions(indices_[row] + offset), corner_)};
  }

  // Makes a square of results, and adds the gradients in their row-major order.
  template <bool kIsInside>
  HWY_INLINE void step(std::int64_t channel, std::int64_t x) {
    const std::int64_t left = width_.first(x);
    const auto down = all(width_.results);
    Source above = {hn::Zero(D()), all(0)};
    Source own = above;
    if (kIsInside || x < width_.gradients) {
      above = read(0, x * from_step_ + channel);
      own = read(1, x * from_step_ + channel);
      // Distances before the start of a row wrap around, so this is the column within reach.
      const auto second = hn::Sub(own.distance, down);
      const auto column = hn::Min(hn::Min(own.distance, second), hn::Sub(second, down));
      furthest_ = hn::Max(furthest_, column);
      // A column outside the plane is one of another row.
      for (std::int64_t i = 0; !kIsInside && i < kReach; ++i) {
        if (width_.has_result(left + i)) continue;
        furthest_ = hn::IfThenElse(hn::Eq(column, all(i)), all(kReach), furthest_);
      }
    }
    const auto store = [&](int row, int column, V sums) HWY_ATTR {
      if (out_[row] == nullptr || (!kIsInside && !width_.has_result(left + column))) return;
      store_narrow(D(), sums, out_[row] + (left + column) * to_step_ + channel);
    };
    store(0, 0,
          own.added_if_at(all(0), hn::Add(above.added_if_at(all(0), carried_[0]), carried_[1])));
    store(0, 1, own.added_if_at(all(1), above.added_if_at(all(1))));
    store(1, 0, own.added_if_at(down, carried_[2]));
    store(1, 1, own.added_if_at(hn::Add(down, all(1))));
    carried_ = {above.added_if_at(all(2)), own.added_if_at(all(2)),
                own.added_if_at(hn::Add(down, all(2)))};
    corner_ = hn::Add(corner_, all(2));
  }

  const pooling::Halving height_;
  const pooling::Halving width_;
  const std::int64_t from_step_;
  const std::int64_t to_step_;
  const std::int64_t y_;
  std::array<const T*, 2> gradients_{};
  std::array<const std::int64_t*, 2> indices_{};
  std::array<hn::Mask<D>, 2> exists_{};
  std::array<T*, 2> out_{};
  hn::Vec<Positions> corner_{};
  std::array<V, 3> carried_{};  // What the last column of gradients gives the next square.
  hn::Vec<Positions> furthest_ = all(0);
};

template <class T>
[[gnu::flatten]] bool gather(const Pooling& pooling, const pooling::Pointers& data,
                             std::int64_t image, pooling::Range pairs) {
  const std::int64_t channels = pooling.channels;
  for (std::int64_t y = pairs.begin; y < pairs.end; ++y) {
    Walker<T> walker(pooling, data, image, y);
    // The last vector moves back to be a whole one.
    for (std::int64_t channel = 0; channel < channels; channel += kLanes<D>) {
      walker.walk(std::min(channel, channels - kLanes<D>));
    }
    if (!walker.vouches()) return false;
  }
  return true;
}

}  // namespace

pooling::GatherKernel select_gather(DType dtype) {
  return visit_f32_or_half(dtype, []<class T> { return &gather<T>; });
}

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opsel::dnn::cpu {

pooling::GatherKernel pooling::gather_kernel(Isa isa, DType dtype) {
  return OPSEL_FOR_ISA(isa, select_gather)(dtype);
}

}  // namespace opsel::dnn::cpu
#endif
