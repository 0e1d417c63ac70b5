// States as the combining function C sees them, one line at a time.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "dnn/core/element_type.h"
#include "dnn/cpu/fold/guarded_prod.h"
#include "dnn/cpu/fold/kernels.h"

namespace opsel::dnn::cpu {

// In runs of a fixed length, which the compiler turns into vectors.
template <class Visit>
void for_each_line(std::int64_t lines, Visit visit) {
  constexpr int kRun = 8;
  std::int64_t line = 0;
  for (; line + kRun <= lines; line += kRun) {
#pragma GCC ivdep
    for (int i = 0; i < kRun; ++i) visit(line + i);
  }
  for (; line < lines; ++line) visit(line);
}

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
    for_each_line(lines, [=](std::int64_t line) { store(states, line, C::identity()); });
  }

  static void copy(States to, States from, std::int64_t lines) {
    for_each_line(lines, [=](std::int64_t line) { store(to, line, load(from, line)); });
  }

  static void merge(States earlier, States later, std::int64_t lines) {
    for_each_line(lines, [=](std::int64_t line) {
      store(earlier, line, C::combine(load(earlier, line), load(later, line)));
    });
  }

  static void finish(States states, std::int64_t lines) {
    for_each_line(lines, [=](std::int64_t line) {
      states.plane<Value>()[line] = C::result(load(states, line));
    });
  }

  // Overflow in a regrouped sum never goes away, so it shows in the total.
  static bool is_doubtful(State state) {
    if constexpr (std::is_same_v<C, GuardedProd>) {
      return std::isnan(state.value);
    } else if constexpr (std::is_same_v<C, GuardedComplexProd> ||
                         (std::is_same_v<C, Sum<Value>> && !std::is_integral_v<Value>)) {
      return !std::isfinite(std::real(state)) || !std::isfinite(std::imag(state));
    } else {
      return false;
    }
  }

  static std::int64_t next_doubt(States states, std::int64_t line, std::int64_t lines) {
    while (line < lines && !is_doubtful(load(states, line))) ++line;
    return line;
  }

  static constexpr StateFunctions kFunctions = {reset, copy, merge, finish, next_doubt};
};

}  // namespace opsel::dnn::cpu
