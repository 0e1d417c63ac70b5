// Loads and stores of a scan's operands.
#if defined(OPSEL_DNN_CPU_SCAN_CURSOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSEL_DNN_CPU_SCAN_CURSOR_INL_H_
#undef OPSEL_DNN_CPU_SCAN_CURSOR_INL_H_
#else
#define OPSEL_DNN_CPU_SCAN_CURSOR_INL_H_
#endif

#include <cstdint>

#include "dnn/cpu/fold/combine-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opsel::dnn::cpu::HWY_NAMESPACE {

template <class Carry>
constexpr bool kIsIndexed = requires(typename Carry::Combiner::State state) { state.index; };

// Where a tile's elements lie from one of them on.
template <class Carry, class T>
class Cursor {
 public:
  using D = typename Carry::D;

  HWY_INLINE Cursor(const Tile& tile, std::int64_t row, std::int64_t column)
      : x_(at<T>(tile, kFoldX, row, column)),
        out_(at<T>(tile, kFoldOut, row, column)),
        indices_(kIsIndexed<Carry> ? at<std::int64_t>(tile, kFoldIndices, row, column) : nullptr) {}

  const T* x() const { return x_; }
  T* out() const { return out_; }

  template <class Count>
  HWY_INLINE hn::Vec<D> load(std::int64_t offset, Count count) const {
    return load_as(D(), x_ + offset, count);
  }

  template <class Count>
  HWY_INLINE void store(hn::Vec<D> results, const typename Carry::State& state, std::int64_t offset,
                        Count count) const {
    if constexpr (kIsIndexed<Carry>) {
      if (out_ == nullptr) return;
      const hn::RebindToSigned<D> di;
      store_as(di, hn::BitCast(di, state[1]), indices_ + offset, count);
    }
    store_as(D(), results, out_ + offset, count);
  }

  template <int kElements>
  HWY_INLINE void prefetch(std::int64_t x_ahead, std::int64_t out_ahead) const {
    prefetch_run<kElements>(x_, x_ahead);
    prefetch_run<kElements>(out_, out_ahead);
  }

  // The rest of the tile, for lines that lie across.
  Tile rest(const Tile& tile, std::int64_t lines, std::int64_t length) const {
    return {{x_, out_}, tile.pitch, lines, length, 0, tile.exclusive};
  }

 private:
  template <class Element>
  static HWY_INLINE Element* at(const Tile& tile, FoldRole role, std::int64_t row,
                                std::int64_t column) {
    auto* data = static_cast<Element*>(tile.data[role]);
    return kIsIndexed<Carry> && data == nullptr ? data : data + (row * tile.pitch[role] + column);
  }

  T* x_;
  T* out_;
  std::int64_t* indices_;
};

}  // namespace opsel::dnn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
