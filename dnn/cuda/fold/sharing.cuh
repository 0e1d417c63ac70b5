// Which part of which line each thread has.
#pragma once

#include "dnn/cuda/elements.cuh"
#include "dnn/cuda/fold/kernels.h"

namespace opsel::dnn::cuda {

// The part of a line that a block or a thread has.
struct Chunk {
  OPSEL_DEVICE Chunk(const Sharing& sharing, std::int64_t index, std::int64_t length)
      : begin(index * sharing.chunk_length), end(std::min(begin + sharing.chunk_length, length)) {}

  std::int64_t begin;
  std::int64_t end;
};

// The line and the chunk of each thread in a kernel along lines.
struct Along {
  Along(const Sharing& given, std::int64_t line_count) : sharing(given), lines(line_count) {}

  std::int64_t blocks() const { return ceil_div(lines, kThreads / sharing.width) * sharing.chunks; }
  OPSEL_DEVICE std::int64_t chunk(std::int64_t block) const { return block % sharing.chunks; }
  // It is `lines` or more for a thread that has none.
  OPSEL_DEVICE std::int64_t line(std::int64_t block, int thread) const {
    return (block / sharing.chunks * kThreads + thread) / sharing.width;
  }
  OPSEL_DEVICE int lane(int thread) const { return thread & (sharing.width - 1); }

  Sharing sharing;
  std::int64_t lines;
};

// The same for a kernel across lines. A thread holds a state for each line of a run, which is worth
// the registers only for the tuned functions. With the others it has one line.
template <class Combiner, int kTensors>
struct Across {
  using State = typename Combiner::State;
  static constexpr int kLanes =
      std::is_same_v<typename Combiner::Value, double> && sizeof(State) <= 16 ? kRun : 1;
  using States = std::array<State, kLanes>;

  Across(const Sharing& given, const Walk<kTensors>& walk)
      : sharing(given), lines(walk), runs(RunWalk<kTensors>::over(walk)) {}

  OPSEL_HOST_DEVICE std::int64_t groups() const { return kLanes == 1 ? lines.count : runs.count(); }
  std::int64_t items() const { return groups() * sharing.chunks; }
  OPSEL_DEVICE std::int64_t chunk(std::int64_t item) const { return item / groups(); }
  OPSEL_DEVICE typename RunWalk<kTensors>::Place place(std::int64_t item) const {
    const std::int64_t group = item % groups();
    if constexpr (kLanes == 1) {
      return {lines.offsets(group), group, 1};
    } else {
      return runs.place(group);
    }
  }
  OPSEL_DEVICE static States identities() {
    States states;
    OPSEL_UNROLL
    for (State& state : states) state = Combiner::identity();
    return states;
  }
  // Chunks' states are stored chunk by chunk.
  OPSEL_DEVICE void save(const States& totals, std::int64_t item, State* states) const {
    const auto [offsets, first_line, length] = place(item);
    OPSEL_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (i < length) states[chunk(item) * lines.count + first_line + i] = totals[i];
    }
  }

  Sharing sharing;
  Walk<kTensors> lines;
  RunWalk<kTensors> runs;
};

}  // namespace opsel::dnn::cuda
