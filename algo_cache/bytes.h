#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>

namespace opsel::cache {

// Owned memory that is aligned for FlatBuffers and starts uninitialised.
class Bytes {
 public:
  explicit Bytes(std::size_t size) : size_(size) {
    // Faulting in small pages would be most of the time that a large cache takes to load.
    constexpr std::size_t kHugePage = std::size_t{2} << 20;
    const std::size_t alignment = size < kHugePage ? alignof(std::max_align_t) : kHugePage;
    const std::size_t capacity = (size / alignment + 1) * alignment;
    data_.reset(static_cast<char*>(std::aligned_alloc(alignment, capacity)));
    if (!data_) throw std::bad_alloc();
    if (alignment == kHugePage) madvise(data(), capacity, MADV_HUGEPAGE);
  }
  explicit Bytes(std::string_view contents) : Bytes(contents.size()) {
    std::ranges::copy(contents, data());
  }

  char* data() { return data_.get(); }
  std::string_view view() const { return {data_.get(), size_}; }
  void shrink(std::size_t size) { size_ = std::min(size_, size); }

 private:
  struct Free {
    void operator()(char* data) const { std::free(data); }
  };

  std::unique_ptr<char, Free> data_;
  std::size_t size_;
};

}  // namespace opsel::cache
