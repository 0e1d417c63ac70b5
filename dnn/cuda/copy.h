// The type converter, and the way that small tables reach the GPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "dnn/cuda/geometry.h"

namespace opsel::dnn::cuda {

struct Copy {
  DType from;
  DType to;
  RunWalk<2> runs;  // In the target's memory order.
};

// The types are equal, or f32 and a half type.
Copy describe_copy(const Layout& from, const Layout& to);
void queue_copy(const Copy& copy, void* from, void* to, void* stream);

// Writes values to device memory one after another. They travel as kernel arguments, so nothing
// waits or allocates, and a graph keeps its own copy.
class Upload {
 public:
  // With its other arguments, a kernel's must stay under 4 KiB.
  using Words = std::array<std::uint64_t, 500>;

  Upload(void* target, void* stream)
      : target_(static_cast<std::uint64_t*>(target)), stream_(stream) {}

  template <class T>
  void push(const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % sizeof(words_[0]) == 0);
    constexpr std::size_t kWords = sizeof(T) / sizeof(words_[0]);
    if (count_ + kWords > words_.size()) flush();
    std::memcpy(&words_[count_], &value, sizeof value);
    count_ += kWords;
  }
  // Call it after the last value.
  void flush();

 private:
  std::uint64_t* target_;
  void* stream_;
  Words words_{};
  std::size_t count_ = 0;
};

}  // namespace opsel::dnn::cuda
