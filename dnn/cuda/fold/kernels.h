// Scans and reductions. All of them combine in f64, i64 or c128.
#pragma once

#include <cstddef>
#include <cstdint>

#include "dnn/core/plan.h"
#include "dnn/cuda/geometry.h"
#include "dnn/ops/fold/combine.h"

namespace opsel::dnn::cuda {

// Enough for the state of any combining function.
inline constexpr std::int64_t kStateBytes = 40;

struct FoldTypes {
  // One thread must then take a whole line, in order.
  bool is_serial() const { return fold == Fold::kProduct && is_complex(out); }

  Fold fold;
  DType x;
  DType out;
};

// How threads share the lines. `Along` gives each line `width` threads that take runs of it.
// `Across` gives each thread a run of neighbouring lines. Either may cut the lines into chunks,
// which costs a second launch and a state for each chunk.
struct Sharing {
  enum class Way : std::uint8_t { kAlong, kAcross };

  std::int64_t workspace(std::int64_t lines) const {
    return chunks > 1 ? lines * chunks * kStateBytes : 0;
  }

  Way way = Way::kAlong;
  int width = 1;  // A power of two.
  std::int64_t chunks = 1;
  std::int64_t chunk_length = 0;  // Along: a multiple of `width` runs.
};

// The least width that covers this many runs, up to a whole block.
inline int width_for(std::int64_t runs) {
  int width = 1;
  while (width < runs && width < kThreads) width *= 2;
  return width;
}

// Arrays are indexed by FoldRole. A reversed scan starts at the end, and has negative steps.
struct ScanShape {
  FoldTypes types;
  bool is_exclusive;
  std::int64_t length;
  Walk<3> lines;
  Walk<3>::Offsets origins;
  Walk<3>::Offsets steps;
};

struct ReductionShape {
  FoldTypes types;
  bool is_mean;
  Walk<2> lines;  // In x and in out.
  Walk<1> line;
};

void queue_scan(const ScanShape& shape, const Sharing& sharing, const Call& call, void* states);
void queue_reduction(const ReductionShape& shape, const Sharing& sharing, const Call& call,
                     void* states);

// For one line with one stride. With a null `workspace` these only set the `bytes` that they need.
void queue_cub_scan(const ScanShape& shape, Data data, void* workspace, std::size_t& bytes,
                    void* stream);
void queue_cub_reduction(const ReductionShape& shape, Data data, void* workspace,
                         std::size_t& bytes, void* stream);

}  // namespace opsel::dnn::cuda
