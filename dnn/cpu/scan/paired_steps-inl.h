// The steps of steps-inl.h for bf16, with two elements in each lane.
#if defined(OPSEL_DNN_CPU_SCAN_PAIRED_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_SCAN_PAIRED_STEPS_INL_H_
#undef OPSEL_DNN_CPU_SCAN_PAIRED_STEPS_INL_H_
#else
#define OPSEL_DNN_CPU_SCAN_PAIRED_STEPS_INL_H_
#endif

#include <array>
#include <cstdint>
#include <type_traits>

#include "dnn/cpu/scan/steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

// The running values after each of two neighbouring elements. Later ones need only the second.
template <class Single>
struct PairOp {
  using D = typename Single::D;
  using State = std::array<typename Single::V, 2>;
  static constexpr bool kAddsFloats = Single::kAddsFloats;

  template <class Make>
  static HWY_INLINE State each_plane(Make make) {
    return {make(0), make(1)};
  }
  static HWY_INLINE State combine(State earlier, State later) {
    return {Single::apply(earlier[1], later[0]), Single::apply(earlier[1], later[1])};
  }
};

// Two bf16 in each lane, which halves the shuffles. The tree is still Sklansky's.
template <class Carry>
class PairedSteps {
  using Op = typename Carry::Op;
  using D = typename Op::D;
  using V = typename Op::V;
  using Pair = typename PairOp<Op>::State;
  using Halves = hn::ScalableTag<BF16>;
  using Bits = hn::ScalableTag<std::uint16_t>;
  using Stages = Tree<PairOp<Op>, kStartsAhead<Carry>>;

 public:
  static constexpr std::int64_t kStep = kLanes<Bits>;
  static constexpr int kGroupInFewRegisters = 2;
  template <int kGroup>
  using Started = std::array<Pair, kGroup>;

  template <int kGroup, class Count>
  static HWY_INLINE Started<kGroup> start(const Tile& tile, const Cursor<Carry, BF16>& cursor,
                                          const Carry& /*carry*/, std::int64_t done, Count count) {
    const std::int64_t used = lanes_used(count, kStep);
    const auto* x = reinterpret_cast<const std::uint16_t*>(cursor.x());
    const auto backward_offset = [&](int k) { return tile.length - done - (k + 1) * used; };

    std::array<hn::Vec<Bits>, kGroup> halves;
    if (HWY_UNLIKELY(tile.backward)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        halves[k] = mirrored(load_as(Bits(), x + backward_offset(k), count), used);
      });
    } else {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        halves[k] = load_as(Bits(), x + done + k * kStep, count);
      });
    }
    std::array<Pair, kGroup> shown;
    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
      auto bits = halves[k];
      if constexpr (!std::is_same_v<Count, Whole>) {
        const auto identity = hn::DupOdd(hn::BitCast(Bits(), Op::identity()));
        bits = hn::IfThenElse(hn::FirstN(Bits(), count), bits, identity);
      }
      const V first = hn::PromoteEvenTo(D(), hn::BitCast(Halves(), bits));
      shown[k] = {first, Op::apply(first, hn::PromoteOddTo(D(), hn::BitCast(Halves(), bits)))};
    });
    Stages::start(shown);
    return shown;
  }

  template <int kGroup, class Count>
  static HWY_INLINE bool finish(const Tile& tile, const Cursor<Carry, BF16>& cursor, Carry& carry,
                                std::int64_t done, Count count, const Started<kGroup>& started) {
    const std::int64_t used = lanes_used(count, kStep);
    auto* out = reinterpret_cast<std::uint16_t*>(cursor.out());
    const auto backward_offset = [&](int k) { return tile.length - done - (k + 1) * used; };
    std::array<Pair, kGroup> shown;
    std::array<V, kGroup + 1> before;
    std::array<typename Op::State, 2 * kGroup> all;
    before[0] = carry.running[0];
    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
      const auto [running, total] = Stages::finish(started[k], kLanes<D>);
      before[k + 1] = Op::apply(before[k], total[1]);
      shown[k] = PairOp<Op>::combine({before[k], before[k]}, running);
      all[2 * k] = {shown[k][0]};
      all[2 * k + 1] = {shown[k][1]};
    });
    // These guards do not look at the elements.
    if (HWY_UNLIKELY(!are_sound(&carry, 0, std::array<V, 2 * kGroup>{}, all, Whole())))
      return false;
    carry.running = {before[kGroup]};

    if (HWY_UNLIKELY(tile.exclusive)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        shown[k] = {shifted_in(before[k], shown[k][1]), shown[k][0]};
      });
    }
    std::array<hn::Vec<Bits>, kGroup> halves;
    unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
      halves[k] = paired(carry.result({shown[k][0]}), carry.result({shown[k][1]}));
    });
    if (HWY_UNLIKELY(tile.backward)) {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        store_as(Bits(), mirrored(halves[k], used), out + backward_offset(k), count);
      });
    } else {
      unrolled<kGroup>([&](int k) OPSEL_INLINE_LAMBDA {
        store_as(Bits(), halves[k], out + done + k * kStep, count);
      });
    }
    return true;
  }

 private:
  static HWY_INLINE hn::Vec<Bits> paired(V first, V second) {
    if constexpr (kHasMaskRegisters) {
      return hn::InterleaveWholeLower(Bits(), hn::ResizeBitCast(Bits(), narrow<BF16>(D(), first)),
                                      hn::ResizeBitCast(Bits(), narrow<BF16>(D(), second)));
    } else {
      // The guard has let no NaN through.
      return hn::OddEven(hn::BitCast(Bits(), rounded_to_upper_halves(second)),
                         hn::BitCast(Bits(), hn::ShiftRight<16>(rounded_to_upper_halves(first))));
    }
  }
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
