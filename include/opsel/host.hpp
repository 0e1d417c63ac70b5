// The C++17 interface to host.h, which documents the calls. An exception from a kernel or an
// algorithm becomes the cause of the failure or refusal.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <memory_resource>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "opsel/host.h"
#include "opsel/opsel.hpp"

namespace opsel {

class Call {
 public:
  explicit Call(const opsel_call& call) : call_(call) {}

  template <class T>
  T* data(std::size_t operand) const {
    return static_cast<T*>(call_.data[operand]);
  }
  void* workspace() const { return call_.workspace; }
  // Calls task(i) for each i below `count`, on the context's threads. It must not throw.
  template <class Task>
  void parallel_for(std::int32_t count, Task task) const {
    const auto run = [](void* closure, std::int32_t i) noexcept {
      (*static_cast<Task*>(closure))(i);
    };
    call_.executor.run(call_.executor.user, count, run, &task);
  }

 private:
  const opsel_call& call_;
};

struct Kernel {
  std::function<void(const Call&)> execute;
  std::size_t workspace = 0;
  std::function<std::size_t(std::size_t operand)> packed_bytes = {};  // It must not throw.
  std::function<void(std::size_t operand, const Call&)> pack = {};
};

struct Algorithm {
  std::string op;
  std::string name;
  std::string revision;
  std::function<const char*(const opsel_description&)> refusal = {};
  std::function<Kernel(const opsel_description&, std::int32_t variant, std::int32_t threads)>
      build = {};
  std::int32_t variants = 1;
  std::uint32_t traits = 0;
  bool preferred = false;
};

// What is left empty is opsel's own. The context keeps it all for as long as it may be called.
struct Host {
  // Calls task(closure, i) for each i below `count`. Neither it nor `log` may throw.
  std::function<void(std::int32_t count, opsel_task task, void* closure)> executor;
  std::function<void(opsel_log_level, const char* message)> log;
  std::pmr::memory_resource* memory = nullptr;  // Borrowed. It must outlive packed weights too.
  std::vector<Algorithm> algorithms;
};

namespace detail {

// What `body` returns, or the message of what it throws.
template <class Body>
const char* cause_of(Body body) noexcept {
  static thread_local std::array<char, 512> cause;
  try {
    return body();
  } catch (const std::exception& error) {
    cause[std::string_view(error.what()).copy(cause.data(), cause.size() - 1)] = '\0';
    return cause.data();
  } catch (...) {
    return "an unknown exception";
  }
}

inline opsel_kernel lower(Kernel given) {
  opsel_kernel kernel{};
  kernel.workspace = given.workspace;
  if (given.execute) {
    kernel.execute = [](const void* state, const opsel_call* call) {
      return cause_of([&] {
        static_cast<const Kernel*>(state)->execute(Call(*call));
        return nullptr;
      });
    };
  }
  if (given.packed_bytes) {
    kernel.packed_bytes = [](const void* state, std::size_t operand) noexcept {
      return static_cast<const Kernel*>(state)->packed_bytes(operand);
    };
  }
  if (given.pack) {
    kernel.pack = [](const void* state, std::size_t operand, const opsel_call* call) {
      return cause_of([&] {
        static_cast<const Kernel*>(state)->pack(operand, Call(*call));
        return nullptr;
      });
    };
  }
  kernel.state = new Kernel(std::move(given));
  kernel.destroy = [](void* state) { delete static_cast<Kernel*>(state); };
  return kernel;
}

inline opsel_algorithm lower(Algorithm& given) {
  opsel_algorithm algorithm{};
  algorithm.op = given.op.c_str();
  algorithm.name = given.name.c_str();
  algorithm.revision = given.revision.c_str();
  algorithm.traits = given.traits;
  algorithm.variants = given.variants;
  algorithm.preferred = given.preferred;
  algorithm.user = &given;
  if (!given.refusal || !given.build) return algorithm;
  algorithm.refusal = [](void* user, const opsel_description* problem) {
    return cause_of([&] { return static_cast<Algorithm*>(user)->refusal(*problem); });
  };
  algorithm.build = [](void* user, const opsel_description* problem, std::int32_t variant,
                       std::int32_t threads, opsel_kernel* kernel) {
    return cause_of([&] {
      *kernel = lower(static_cast<Algorithm*>(user)->build(*problem, variant, threads));
      return nullptr;
    });
  };
  return algorithm;
}

inline opsel_allocator lower(std::pmr::memory_resource& memory) {
  using Memory = std::pmr::memory_resource;
  return {[](void* user, std::size_t bytes, std::size_t alignment) noexcept -> void* {
            try {
              return static_cast<Memory*>(user)->allocate(bytes, alignment);
            } catch (...) {
              return nullptr;
            }
          },
          [](void* user, void* block, std::size_t bytes, std::size_t alignment) noexcept {
            static_cast<Memory*>(user)->deallocate(block, bytes, alignment);
          },
          &memory};
}

}  // namespace detail

inline Context hosted_context(Host given, ContextOptions options = {}) {
  auto kept = std::make_unique<Host>(std::move(given));
  if (kept->executor) {
    options.executor = {
        [](void* user, std::int32_t count, opsel_task task, void* closure) noexcept {
          static_cast<Host*>(user)->executor(count, task, closure);
        },
        kept.get()};
  }
  if (kept->log) {
    options.log_sink = [](void* user, opsel_log_level level, const char* message) noexcept {
      static_cast<Host*>(user)->log(level, message);
    };
    options.log_user = kept.get();
  }
  std::vector<opsel_algorithm> algorithms;
  algorithms.reserve(kept->algorithms.size());
  for (Algorithm& algorithm : kept->algorithms) algorithms.push_back(detail::lower(algorithm));

  opsel_host host{};
  if (kept->memory != nullptr) host.allocator = detail::lower(*kept->memory);
  host.algorithms = algorithms.data();
  host.algorithm_count = algorithms.size();
  host.release = [](void* user) { delete static_cast<Host*>(user); };
  host.user = kept.release();
  return Context::from(opsel_context_create_hosted, &options, &host);
}

}  // namespace opsel
