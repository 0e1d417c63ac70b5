// What our pooling algorithms share: each is one pass over independent tiles, split between
// threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "dnn/core/algorithm.h"
#include "dnn/cpu/pooling/kernels.h"
#include "dnn/cpu/pooling/tiles.h"
#include "dnn/ops/pooling/pooling.h"

namespace opsel::dnn::cpu::pooling {

struct Pointers {
  Pointers(const Pooling& pooling, const Call& call);
  Pointers(std::byte* image, std::byte* pooled, std::int64_t* indices)
      : image(image), pooled(pooled), indices(indices) {}

  std::byte* image;
  std::byte* pooled;
  std::int64_t* indices;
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
};

class PassAlgorithm : public Algorithm {
 public:
  // The first of `tiles_kib` is the heuristic's.
  PassAlgorithm(std::string_view name, int revision, std::vector<std::int64_t> tiles_kib);

  Availability is_available(const Problem& problem, const Machine& machine) const final;
  bool is_preferred(const Problem& problem, const Machine& machine) const final;
  std::vector<Config> configs(const Problem& problem, const Machine& machine) const final;
  PlanPtr build(const Problem& problem, const Config& config, Builder& builder) const final;

  // It must not depend on the batch's size.
  virtual Availability accepts(const Pooling& pooling, Isa isa) const = 0;
  virtual bool prefers(const Pooling& /*pooling*/, Isa /*isa*/) const { return true; }
  virtual PassPtr make(const Pooling& pooling, const Tuning& tuning) const = 0;

 protected:
  // Roughly what one thread takes.
  virtual double nanoseconds(const Problem& problem) const;

 private:
  std::vector<std::int64_t> tiles_kib_;
};

const PassAlgorithm& whole_planes();
const PassAlgorithm& separable();
const PassAlgorithm& strips();
const PassAlgorithm& rows();
const PassAlgorithm& channels();
const PassAlgorithm& transposed();
const PassAlgorithm& portable();
const PassAlgorithm& scatter();

const PassAlgorithm& cheapest_for_channels_first(const Pooling& pooling, Isa isa);

// Whether this stride is 1 in every operand, and any indices lie as the pooled values do.
bool is_contiguous_along(const Pooling& pooling, std::int64_t PoolStrides::* stride);
// Whether each plane's elements are `tensor.width` apart, in row-major order.
bool has_flat_planes(const Window& window, const PoolStrides& tensor, std::int64_t Axis::* side);
// With the batch folded into the channels, if the strides allow it.
Pooling with_merged_planes(Pooling pooling);

// The most real elements that a window has along this axis, or along all of them.
std::int64_t most_taps(const Axis& axis);
std::int64_t most_taps(const Window& window);

// `chain` is how many terms one lane adds in a row, which decides the precision of a sum.
Kernels kernels_for(const Pooling& pooling, Isa isa, std::int64_t chain);
// A sweep from the input to the output, with the weight of a forward average.
Sweep sweep_of(const Pooling& pooling, const Pointers& data);

}  // namespace opsel::dnn::cpu::pooling
