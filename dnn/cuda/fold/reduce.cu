#include "dnn/cuda/fold/combiners.cuh"
#include "dnn/cuda/fold/sharing.cuh"

namespace opsel::dnn::cuda {
namespace {

// For a run that passes from one row of its line to the next.
template <class V>
OPSEL_DEVICE_OUT_OF_LINE Run<V> gather(Elements x, std::int64_t start, const Walk<1>& line,
                                       std::int64_t position, int length) {
  Run<V> run{};
  OPSEL_NO_UNROLL
  for (int i = 0; i < length; ++i) run[i] = load<V>(x, start + line.offsets(position + i)[0]);
  return run;
}

template <class Combiner>
struct ReductionKernel {
  using Value = typename Combiner::Value;
  using State = typename Combiner::State;
  static_assert(sizeof(State) <= kStateBytes);

  OPSEL_DEVICE Value result(const State& state) const {
    const Value value = Combiner::result(state);
    if constexpr (!std::is_integral_v<Value>) {
      if (shape.is_mean) return value / static_cast<double>(shape.line.count);
    }
    return value;
  }

  ReductionShape shape;
  Elements x;
  Elements out;
  State* states;
};

template <class Combiner>
struct ReduceAlong : ReductionKernel<Combiner> {
  using Base = ReductionKernel<Combiner>;
  using Base::shape;
  using typename Base::State, typename Base::Value;
  using Shared = std::array<State, kThreads>;

  OPSEL_DEVICE Run<Value> run_at(std::int64_t start, std::int64_t position, int length) const {
    const Walk<1>& line = shape.line;
    const int last = line.rank - 1;
    if (last > 0 && position % line.sizes[last] + length > line.sizes[last]) {
      return gather<Value>(this->x, start, line, position, length);
    }
    return load_run<Value>(this->x, start + line.offsets(position)[0], line.strides[last][0],
                           length);
  }

  // Threads take turns at the runs, unless their order matters: then each has a stretch of them.
  OPSEL_DEVICE State fold_elements(std::int64_t line, const Chunk& chunk, int lane) const {
    const std::int64_t start = shape.lines.offsets(line)[0];
    const int width = along.sharing.width;
    const std::int64_t share = ceil_div(chunk.end - chunk.begin, width * kRun);
    State total = Combiner::identity();
    OPSEL_NO_UNROLL
    for (std::int64_t turn = 0; turn < share; ++turn) {
      const std::int64_t run = kNeedsOrder<Combiner> ? lane * share + turn : turn * width + lane;
      const std::int64_t position = chunk.begin + run * kRun;
      if (position >= chunk.end) break;
      const int length = run_length(chunk.end - position);
      const Run<Value> values = run_at(start, position, length);
      OPSEL_UNROLL
      for (int i = 0; i < kRun; ++i) {
        if (i < length) total = Combiner::combine(total, Combiner::lift(values[i], position + i));
      }
    }
    return total;
  }

  OPSEL_DEVICE State fold_states(std::int64_t line, int lane) const {
    const std::int64_t share = ceil_div(saved_chunks, along.sharing.width);
    State total = Combiner::identity();
    OPSEL_NO_UNROLL
    for (std::int64_t i = lane * share; i < (lane + 1) * share && i < saved_chunks; ++i) {
      total = Combiner::combine(total, this->states[i * along.lines + line]);
    }
    return total;
  }

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& shared) const {
    const Chunk chunk(along.sharing, along.chunk(block), shape.line.count);
    each_thread([&](int thread) {
      const std::int64_t line = along.line(block, thread);
      const int lane = along.lane(thread);
      shared[thread] = line >= along.lines ? Combiner::identity()
                       : saved_chunks > 0  ? fold_states(line, lane)
                                           : fold_elements(line, chunk, lane);
    });
    OPSEL_NO_UNROLL
    for (int span = 1; span < along.sharing.width; span *= 2) {
      each_thread([&](int thread) {
        if ((thread & (2 * span - 1)) != 0) return;
        shared[thread] = Combiner::combine(shared[thread], shared[thread + span]);
      });
    }
    each_thread([&](int thread) {
      const std::int64_t line = along.line(block, thread);
      if (along.lane(thread) != 0 || line >= along.lines) return;
      if (along.sharing.chunks > 1) {
        this->states[along.chunk(block) * along.lines + line] = shared[thread];
      } else {
        store(this->out, shape.lines.offsets(line)[1], this->result(shared[thread]));
      }
    });
  }

  Along along;
  std::int64_t saved_chunks;  // If any, it combines their states instead of the elements.
};

template <class Combiner>
struct ReduceAcross : ReductionKernel<Combiner> {
  using Value = typename Combiner::Value;
  using Lines = Across<Combiner, 2>;
  static constexpr int kLanes = Lines::kLanes;

  OPSEL_DEVICE void operator()(std::int64_t item) const {
    const auto [offsets, first_line, length] = across.place(item);
    const Walk<1>& line = this->shape.line;
    const Chunk chunk(across.sharing, across.chunk(item), line.count);
    auto totals = Lines::identities();
    OPSEL_NO_UNROLL
    for (std::int64_t position = chunk.begin; position < chunk.end; ++position) {
      const auto values = load_lanes<Value, kLanes>(this->x, offsets[0] + line.offsets(position)[0],
                                                    across.runs.steps[0], length);
      OPSEL_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        totals[i] = Combiner::combine(totals[i], Combiner::lift(values[i], position));
      }
    }
    if (across.sharing.chunks > 1) return across.save(totals, item, this->states);
    std::array<Value, kLanes> results;
    OPSEL_UNROLL
    for (int i = 0; i < kLanes; ++i) results[i] = this->result(totals[i]);
    store_lanes(this->out, offsets[1], across.runs.steps[1], length, results);
  }

  Lines across;
};

}  // namespace

void queue_reduction(const ReductionShape& shape, const Sharing& sharing, const Call& call,
                     void* states) {
  visit_combiner<Extremum>(shape.types, [&]<class Combiner>(Combiner) {
    const ReductionKernel<Combiner> kernel{shape,
                                           {call.data[0], shape.types.x},
                                           {call.data[1], shape.types.out},
                                           static_cast<typename Combiner::State*>(states)};
    const auto launch_along = [&](const Sharing& way, std::int64_t saved_chunks) {
      const Along along(way, shape.lines.count);
      launch_blocks(ReduceAlong<Combiner>{kernel, along, saved_chunks}, along.blocks(),
                    call.stream);
    };
    if (sharing.way == Sharing::Way::kAlong) {
      launch_along(sharing, 0);
    } else {
      const Across<Combiner, 2> across(sharing, shape.lines);
      launch_items(ReduceAcross<Combiner>{kernel, across}, across.items(), call.stream);
    }
    if (sharing.chunks > 1) launch_along({.width = width_for(sharing.chunks / 4)}, sharing.chunks);
  });
}

}  // namespace opsel::dnn::cuda
