#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dnn/core/plan.h"
#include "dnn/core/registry.h"

namespace opsel::dnn {

// The CPU's instruction sets, each including those before it.
enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512, kAvx512Bf16 };
inline constexpr std::array<std::string_view, 4> kIsaNames = {"baseline", "avx2", "avx512",
                                                              "avx512_bf16"};

// What an algorithm may base its decisions on, besides the problem.
struct Machine {
  Isa isa = Isa::kBaseline;
  int threads = 1;
  std::int64_t l2_bytes = 0;  // Of one core.
  // A share of work shorter than this is not worth handing to another thread.
  double least_share_nanoseconds = 800;

  // The threads worth waking for work that takes one thread about this long.
  int threads_for(double nanoseconds) const {
    return static_cast<int>(std::clamp<double>(nanoseconds / least_share_nanoseconds, 1, threads));
  }
};

// Device memory, aligned as a workspace is.
using Buffer = std::shared_ptr<std::byte>;

class Accelerator;

class Device {
 public:
  using Properties = std::vector<std::pair<std::string, std::string>>;
  // Weights are streamed again and again, and may deserve better memory.
  enum class Use : std::uint8_t { kData, kWeights };

  virtual ~Device() = default;

  virtual const Machine& machine() const = 0;
  // All that timings depend on. Cache records are filed under it.
  virtual const std::string& key() const = 0;
  virtual Properties properties() const = 0;
  virtual const Registry& registry() const = 0;
  // Null when its memory is the host's.
  virtual const Accelerator* accelerator() const { return nullptr; }

  virtual Buffer allocate(std::int64_t bytes, Use use) const = 0;
  // The type converter: copies data[0] to data[1], whose layouts have one shape, with no workspace.
  // The types are equal, or f32 and a half type.
  virtual PlanPtr plan_copy(const Layout& from, const Layout& to) const = 0;
};

// The plan's own packing of a constant operand, or else a copy with the operand's strides.
Packing packing_of(const Plan& plan, const Problem& problem, int operand, const Device& device);

}  // namespace opsel::dnn
