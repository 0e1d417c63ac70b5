#include "test/conformance/guarded_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

#include "dnn/core/dims.h"

namespace opsel::test {
namespace {

const std::int64_t kPage = sysconf(_SC_PAGESIZE);

}  // namespace

GuardedMemory::GuardedMemory(std::int64_t bytes, bool guard_at_end) {
  const std::size_t size = dnn::round_up(bytes, kPage);
  void* mapped = mmap(nullptr, size + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  pages_ = {static_cast<std::byte*>(mapped) + kPage, size};
  data_ = pages_.data() + (guard_at_end ? size - bytes : 0);
  mprotect(pages_.data(), size, PROT_READ | PROT_WRITE);
  poison();
}

GuardedMemory::~GuardedMemory() { munmap(pages_.data() - kPage, pages_.size() + 2 * kPage); }

void GuardedMemory::poison() const {
  std::memset(pages_.data(), static_cast<int>(kPoison), pages_.size());
}

void GuardedMemory::make_read_only() const { mprotect(pages_.data(), pages_.size(), PROT_READ); }

}  // namespace opsel::test
