#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace opsel::test {

// All ones is a NaN in every floating type.
inline constexpr std::byte kPoison{0xff};

// Poisoned bytes that touch an inaccessible page at one end, so that a stray access faults.
class GuardedMemory {
 public:
  GuardedMemory(std::int64_t bytes, bool guard_at_end);
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  std::byte* data() const { return data_; }
  // Everything between the two inaccessible pages.
  std::span<std::byte> pages() const { return pages_; }
  void poison() const;
  void make_read_only() const;

 private:
  std::span<std::byte> pages_;
  std::byte* data_;
};

}  // namespace opsel::test
