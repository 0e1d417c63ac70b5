// What our pooling algorithms share: each is one pass over independent tiles, split between
// threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/pooling/costs.h"
#include "dnn/cpu/pooling/kernels.h"
#include "dnn/cpu/pooling/runs.h"
#include "dnn/cpu/pooling/tiles.h"
#include "dnn/ops/pooling/pooling.h"

namespace opsel::dnn::cpu::pooling {

struct Pointers {
  std::byte* image;
  std::byte* pooled;
  std::int64_t* indices;
  std::atomic<bool>* needs_mending;
};

class Pass {
 public:
  virtual ~Pass() = default;

  std::int64_t tile_count() const { return tiles_.count(); }
  std::int64_t scratch_bytes() const { return scratch_bytes_; }
  // Computes the tiles with these numbers. The results' bits do not depend on the tiling.
  virtual void run(const Pointers& data, Range numbers, std::byte* scratch) const = 0;

 protected:
  // Returns the offset of a new part of one thread's scratch memory.
  std::int64_t reserve(std::int64_t bytes);

  Tiles tiles_;

 private:
  std::int64_t scratch_bytes_ = 0;
};

using PassPtr = std::unique_ptr<const Pass>;

struct Tuning {
  Isa isa = Isa::kBaseline;
  int threads = 1;
  std::int64_t tile_bytes = 0;

  // Of `total` elements of this cost, a tile's worth, but few enough to keep the threads even.
  std::int64_t budget(std::int64_t total, std::int64_t bytes_each) const;
  Tuning alone() const { return {isa, 1, tile_bytes}; }
};

class PassAlgorithm : public Algorithm {
 public:
  // The first of `tiles_kib` is the heuristic's.
  PassAlgorithm(std::string_view name, int revision, std::vector<std::int64_t> tiles_kib);

  Availability is_available(const Problem& problem, const Machine& machine) const final;
  bool is_preferred(const Problem& problem, const Machine& machine) const override;
  std::vector<Config> configs(const Problem& problem, const Machine& machine) const final;
  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const final;

  // It must not depend on the batch's size.
  virtual Availability accepts(const Pooling& pooling, Isa isa) const = 0;
  // For a problem that it accepts.
  virtual Work work(const Pooling& pooling, Isa isa) const = 0;
  virtual PassPtr make(const Pooling& pooling, const Tuning& tuning) const = 0;
  // What does a call again if the pass sets `needs_mending`. Without one, NaNs are put in place.
  virtual const PassAlgorithm* fallback() const { return nullptr; }

 private:
  std::vector<std::int64_t> tiles_kib_;
};

const PassAlgorithm& whole_planes();
const PassAlgorithm& long_windows();
const PassAlgorithm& separable();
const PassAlgorithm& shifts();
const PassAlgorithm& strips();
const PassAlgorithm& rows();
const PassAlgorithm& channels();
const PassAlgorithm& transposed();
const PassAlgorithm& portable();
const PassAlgorithm& gather();
const PassAlgorithm& scatter();

// Those for this operator, in the order that a batch-invariant policy tries them.
std::span<const PassAlgorithm* const> passes_for(bool is_max, bool is_backward);
// Of those that accept the problem. It is null if none does.
const PassAlgorithm* cheapest_of(std::span<const PassAlgorithm* const> algorithms,
                                 const Pooling& pooling, Isa isa);

// Of all the operands.
double bytes_of(const Pooling& pooling);
// Whether they are too large for a last-level cache, so that more is worth prefetching.
bool is_beyond_cache(const Pooling& pooling);

bool indices_lie_as_values(const Pooling& pooling);
// Whether this stride is 1 in every operand, and any indices lie as the pooled values do.
bool is_contiguous_along(const Pooling& pooling, std::int64_t PoolStrides::* stride);
// Whether each plane's elements are `tensor.width` apart, in row-major order.
bool has_flat_planes(const Window& window, const PoolStrides& tensor, std::int64_t Axis::* side);
// With the batch folded into the channels, if the strides allow it.
Pooling with_merged_planes(Pooling pooling);

inline constexpr Availability kNoKernel = "it has no kernel for this type, or for so long a window";

// Whether lanes of this size are too narrow for an integer average to be exact.
bool needs_wider_sums(const Pooling& pooling, std::int64_t lane_bytes);
// `chain` is how many terms one lane would add in a row. Kernels whose sums would then be too
// coarse are null.
Kernels kernels_for(const Pooling& pooling, Isa isa, std::int64_t chain = 1,
                    bool may_be_narrow = true);
// From the input to the output, with the weight of a forward average.
Operands operands_of(const Pooling& pooling, const Pointers& data);

}  // namespace opsel::dnn::cpu::pooling
