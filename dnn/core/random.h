#pragma once

#include <cstdint>
#include <initializer_list>

#include "dnn/core/layout.h"

namespace opsel::dnn {

// SplitMix64: quick enough to fill large operands, and the same on every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }
  // Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  double real(double low, double high) {
    return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
  }
  bool one_in(int n) { return between(1, n) == 1; }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[bits() % options.size()];
  }

 private:
  std::uint64_t state_;
};

// Fills the elements, and not the gaps between them. An integer type gets whole numbers.
void fill_uniform(const Layout& layout, void* data, double low, double high, Random& random);

}  // namespace opsel::dnn
