#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "dnn/core/error.h"

namespace opsel::dnn {

inline constexpr int kMaxRank = OPSEL_MAX_RANK;

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

// A number for each dimension, stored inline.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values)) {}
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  static Dims filled(int size, std::int64_t value) {
    Dims dims;
    for (int i = 0; i < size; ++i) dims.push_back(value);
    return dims;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return begin() + size_; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return begin() + size_; }
  // A negative index counts from the end.
  std::int64_t& operator[](int index) { return values_[index < 0 ? index + size_ : index]; }
  std::int64_t operator[](int index) const { return values_[index < 0 ? index + size_ : index]; }

  void push_back(std::int64_t value) { insert(size_, value); }
  void insert(int index, std::int64_t value) {
    if (size_ == kMaxRank) reject("more than ", kMaxRank, " dimensions");
    for (int i = size_++; i > index; --i) values_[i] = values_[i - 1];
    values_[index] = value;
  }
  void erase(int index) {
    for (--size_; index < size_; ++index) values_[index] = values_[index + 1];
  }
  Dims slice(int first, int last) const { return Dims(std::span(begin() + first, begin() + last)); }
  std::int64_t product() const {
    std::int64_t product = 1;
    for (const std::int64_t value : *this) product *= value;
    return product;
  }

  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int size_ = 0;
};

inline void append(std::string& text, const Dims& dims) {
  text += dims.empty() ? "scalar" : join(dims, "x");
}

}  // namespace opsel::dnn
