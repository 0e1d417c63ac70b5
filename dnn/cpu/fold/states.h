// States as the combining function C sees them, one line at a time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "dnn/core/element_type.h"
#include "dnn/cpu/fold/kernels.h"

namespace opsel::dnn::cpu {

template <class C>
struct StatesOf {
  using State = typename C::State;
  using Value = typename C::Value;
  using Halves = std::array<Value, 2>;
  static constexpr bool kIsSplit = sizeof(State) == sizeof(Halves);
  static_assert(sizeof(State) <= States::kLargest);

  static State load(States states, std::int64_t line) {
    if constexpr (kIsSplit) {
      return std::bit_cast<State>(
          Halves{states.plane<Value>(0)[line], states.plane<Value>(1)[line]});
    } else {
      return states.plane<State>()[line];
    }
  }

  static void store(States states, std::int64_t line, State state) {
    if constexpr (kIsSplit) {
      const auto halves = std::bit_cast<Halves>(state);
      for (const int half : {0, 1}) states.plane<Value>(half)[line] = halves[half];
    } else {
      states.plane<State>()[line] = state;
    }
  }

  static void reset(States states, std::int64_t lines) {
    for (std::int64_t line = 0; line < lines; ++line) store(states, line, C::identity());
  }

  static void copy(States to, States from, std::int64_t lines) {
    if constexpr (kIsSplit) {
      for (const int half : {0, 1})
        std::copy_n(from.plane<Value>(half), lines, to.plane<Value>(half));
    } else {
      std::copy_n(from.plane<State>(), lines, to.plane<State>());
    }
  }

  static void merge(States earlier, States later, std::int64_t lines) {
    for (std::int64_t line = 0; line < lines; ++line) {
      store(earlier, line, C::combine(load(earlier, line), load(later, line)));
    }
  }

  static void finish(States states, std::int64_t lines, double divisor) {
    for (std::int64_t line = 0; line < lines; ++line) {
      Value& result = states.plane<Value>()[line] = C::result(load(states, line));
      if constexpr (!std::is_integral_v<Value>) {
        if (divisor != 1) result /= divisor;
      }
    }
  }

  static std::int64_t no_doubt(States /*states*/, std::int64_t /*line*/, std::int64_t lines) {
    return lines;
  }

  static constexpr StateFunctions kFunctions = {reset, copy, merge, finish, no_doubt};
};

}  // namespace opsel::dnn::cpu
