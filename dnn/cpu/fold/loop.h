// The defining loop as a kernel: C combines elements of type T from left to right.
#pragma once

#include <cstdint>
#include <type_traits>

#include "dnn/cpu/fold/states.h"

namespace opsel::dnn::cpu {

// Halves go through f32, as they do in vectors.
template <class To, class From>
To convert(From value) {
  if constexpr (hwy::IsSpecialFloat<To>() || hwy::IsSpecialFloat<From>()) {
    return hwy::ConvertScalarTo<To>(hwy::ConvertScalarTo<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class C, class T, bool kIsScan>
class Loop {
 public:
  // Elements `begin` to `end` of one line, counted in its own direction.
  static void along_line(const Tile& given, States states, std::int64_t line, std::int64_t begin,
                         std::int64_t end) {
    const Tile tile = given;
    State state = StatesOf<C>::load(states, line);
    const std::int64_t step = tile.backward ? -1 : 1;
    std::int64_t column = tile.backward ? tile.length - 1 - begin : begin;
    for (std::int64_t i = begin; i < end; ++i, column += step) {
      state = take(tile, state, line, column, i);
    }
    StatesOf<C>::store(states, line, state);
  }

  static void along(const Tile& tile, States states) {
    for (std::int64_t line = 0; line < tile.lines; ++line) {
      along_line(tile, states, line, 0, tile.length);
    }
  }

  static void across(const Tile& given, States states) {
    const Tile tile = given;
    for (std::int64_t i = 0; i < tile.length; ++i) {
      for (std::int64_t line = 0; line < tile.lines; ++line) {
        StatesOf<C>::store(states, line, take(tile, StatesOf<C>::load(states, line), i, line, i));
      }
    }
  }

 private:
  using State = typename C::State;
  using Value = typename C::Value;

  [[gnu::always_inline]] static State take(const Tile& tile, State before, std::int64_t row,
                                           std::int64_t column, std::int64_t i) {
    const auto at = [&]<class Element>(FoldRole role, Element /*type*/) -> Element& {
      return static_cast<Element*>(tile.data[role])[row * tile.pitch[role] + column];
    };
    const State after =
        C::combine(before, C::lift(convert<Value>(at(kFoldX, T())), tile.position + i));
    if constexpr (kIsScan) {
      // A choice between the states themselves would pass complex ones through memory.
      at(kFoldOut, T()) =
          tile.exclusive ? convert<T>(C::result(before)) : convert<T>(C::result(after));
      if constexpr (requires { after.index; }) at(kFoldIndices, after.index) = after.index;
    }
    return after;
  }
};

}  // namespace opsel::dnn::cpu
