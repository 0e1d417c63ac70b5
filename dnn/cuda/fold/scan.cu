// A result is built as before + (earlier + (... + local)), and each of those prefixes is a
// left-to-right chain that ends on the next level's term. So the last result of any piece equals
// the next piece's prefix, bit for bit: a sum of non-negative elements never falls, and is flat on
// zeros.
#include "dnn/cuda/fold/combiners.cuh"
#include "dnn/cuda/fold/sharing.cuh"

namespace opsel::dnn::cuda {
namespace {

template <class Combiner>
struct ScanKernel {
  using Value = typename Combiner::Value;
  using State = typename Combiner::State;
  using Offsets = Walk<3>::Offsets;
  static_assert(sizeof(State) <= kStateBytes);

  OPSEL_DEVICE Offsets at(Offsets line, std::int64_t position) const {
    for (int i = 0; i < 3; ++i) line[i] += shape.origins[i] + position * shape.steps[i];
    return line;
  }

  // Takes an element into `total`, and returns the state that the element's own result needs.
  OPSEL_DEVICE State advance(State& total, Value x, std::int64_t position) const {
    const State before = total;
    total = Combiner::combine(total, Combiner::lift(x, position));
    return shape.is_exclusive ? before : total;
  }

  template <std::size_t kLanes>
  OPSEL_DEVICE void put(const std::array<State, kLanes>& prefixes, const Offsets& offsets,
                        const Offsets& strides, int length) const {
    std::array<Value, kLanes> values;
    OPSEL_UNROLL
    for (std::size_t i = 0; i < kLanes; ++i) values[i] = Combiner::result(prefixes[i]);
    store_lanes(out, offsets[1], strides[1], length, values);
    if constexpr (requires { prefixes[0].index; }) {
      std::array<std::int64_t, kLanes> positions;
      OPSEL_UNROLL
      for (std::size_t i = 0; i < kLanes; ++i) positions[i] = prefixes[i].index;
      store_lanes(indices, offsets[2], strides[2], length, positions);
    }
  }

  ScanShape shape;
  Elements x;
  Elements out;
  Elements indices;
  State* states;
  bool is_totalling;  // The first launch only finds each chunk's total.
};

template <class Combiner>
struct ScanAlong : ScanKernel<Combiner> {
  using Base = ScanKernel<Combiner>;
  using Base::at, Base::shape, Base::states;
  using typename Base::Offsets, typename Base::State, typename Base::Value;
  static constexpr int kGroup = 16;  // Threads whose totals one of them chains.
  static constexpr bool kIsRealSum =
      std::is_same_v<Combiner, Sum<double>> || std::is_base_of_v<WideSum, Combiner>;

  // Prefixes, each at the index of the first thread that it is for.
  struct Shared {
    std::array<State, kThreads> in_group;
    std::array<State, kThreads> in_tile;
    std::array<State, kThreads> in_chunk;
    State in_line;  // A block that has a chunk has only one line.
  };

  // Replaces totals with what comes before each, from `total` on, and returns the whole.
  OPSEL_DEVICE static State chain(State total, State* totals, int count, int step) {
    OPSEL_NO_UNROLL
    for (int i = 0; i < count; i += step) {
      const State next = totals[i];
      totals[i] = total;
      total = Combiner::combine(total, next);
    }
    return total;
  }

  OPSEL_DEVICE void chain_chunks(std::int64_t block, Shared& shared) const {
    const std::int64_t earlier = this->is_totalling ? 0 : along.chunk(block);
    for (std::int64_t first = 0; first < earlier; first += kThreads) {
      const auto count = static_cast<int>(std::min(earlier - first, std::int64_t{kThreads}));
      each_thread([&](int thread) {
        if (thread >= count) return;
        shared.in_group[thread] = states[(first + thread) * along.lines + along.line(block, 0)];
      });
      each_thread([&](int thread) {
        if (thread == 0) shared.in_line = chain(shared.in_line, shared.in_group.data(), count, 1);
      });
    }
  }

  OPSEL_DEVICE void chain_tile(Shared& shared, PerThread<State>& carries) const {
    const int width = along.sharing.width;
    each_thread([&](int thread) {
      if (along.lane(thread) % kGroup != 0) return;
      shared.in_tile[thread] =
          chain(Combiner::identity(), &shared.in_group[thread], width < kGroup ? width : kGroup, 1);
    });
    each_thread([&](int thread) {
      if (along.lane(thread) != 0) return;
      const State total = chain(Combiner::identity(), &shared.in_tile[thread], width, kGroup);
      shared.in_chunk[thread] = carries[thread];
      carries[thread] = Combiner::combine(carries[thread], total);
    });
  }

  OPSEL_DEVICE void add_prefixes(const Shared& shared, int thread, Run<State>& locals) const {
    const int lane = along.lane(thread);
    const auto onto = [&](State state) {
      state = Combiner::combine(shared.in_tile[thread - lane % kGroup], state);
      state = Combiner::combine(shared.in_chunk[thread - lane], state);
      return Combiner::combine(shared.in_line, state);
    };
    // Only sums need the exact grouping.
    const State prefix = kIsRealSum ? shared.in_group[thread] : onto(shared.in_group[thread]);
    OPSEL_UNROLL
    for (State& local : locals) {
      local = Combiner::combine(prefix, local);
      if constexpr (kIsRealSum) local = onto(local);
    }
  }

  OPSEL_DEVICE void operator()(std::int64_t block, Shared& shared) const {
    const Chunk chunk(along.sharing, along.chunk(block), shape.length);
    PerThread<Offsets> lines;
    PerThread<State> carries;
    PerThread<Run<State>> locals;
    each_thread([&](int thread) {
      lines[thread] = shape.lines.offsets(along.line(block, thread));
      carries[thread] = Combiner::identity();
      if (thread == 0) shared.in_line = Combiner::identity();
    });
    chain_chunks(block, shared);
    for (std::int64_t start = chunk.begin; start < chunk.end; start += along.sharing.width * kRun) {
      const auto first_of = [&](int thread) { return start + along.lane(thread) * kRun; };
      const auto length_of = [&](int thread) {
        return along.line(block, thread) < along.lines ? run_length(chunk.end - first_of(thread))
                                                       : 0;
      };
      each_thread([&](int thread) {
        const int length = length_of(thread);
        const Run<Value> values = load_run<Value>(this->x, at(lines[thread], first_of(thread))[0],
                                                  shape.steps[0], length);
        // The zeros past a line's end come after every result that is stored.
        State total = Combiner::identity();
        OPSEL_UNROLL
        for (int i = 0; i < kRun; ++i) {
          locals[thread][i] = this->advance(total, values[i], first_of(thread) + i);
        }
        shared.in_group[thread] = total;
      });
      chain_tile(shared, carries);
      if (this->is_totalling) continue;
      each_thread([&](int thread) {
        const int length = length_of(thread);
        if (length <= 0) return;
        add_prefixes(shared, thread, locals[thread]);
        this->put(locals[thread], at(lines[thread], first_of(thread)), shape.steps, length);
      });
    }
    if (!this->is_totalling) return;
    each_thread([&](int thread) {
      if (thread == 0) states[along.chunk(block) * along.lines + along.line(block, 0)] = carries[0];
    });
  }

  Along along;
};

template <class Combiner>
struct ScanAcross : ScanKernel<Combiner> {
  using Lines = Across<Combiner, 3>;
  static constexpr int kLanes = Lines::kLanes;

  OPSEL_DEVICE void operator()(std::int64_t item) const {
    const auto [line, first_line, length] = across.place(item);
    const std::int64_t index = across.chunk(item);
    auto before = Lines::identities();
    OPSEL_NO_UNROLL
    for (std::int64_t earlier = 0; earlier < index && !this->is_totalling; ++earlier) {
      const auto* totals = this->states + earlier * across.lines.count + first_line;
      OPSEL_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < length) before[i] = Combiner::combine(before[i], totals[i]);
      }
    }
    auto totals = Lines::identities();
    const Chunk chunk(across.sharing, index, this->shape.length);
    OPSEL_NO_UNROLL
    for (std::int64_t position = chunk.begin; position < chunk.end; ++position) {
      const auto offsets = this->at(line, position);
      const auto values = load_lanes<typename Combiner::Value, kLanes>(
          this->x, offsets[0], across.runs.steps[0], length);
      typename Lines::States prefixes;
      OPSEL_UNROLL
      for (int i = 0; i < kLanes; ++i) prefixes[i] = this->advance(totals[i], values[i], position);
      if (this->is_totalling) continue;
      OPSEL_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (index > 0) prefixes[i] = Combiner::combine(before[i], prefixes[i]);
      }
      this->put(prefixes, offsets, across.runs.steps, length);
    }
    if (this->is_totalling) across.save(totals, item, this->states);
  }

  Lines across;
};

}  // namespace

void queue_scan(const ScanShape& shape, const Sharing& sharing, const Call& call, void* states) {
  visit_combiner<IndexedExtremum>(shape.types, [&]<class Combiner>(Combiner) {
    for (const bool is_totalling : {true, false}) {
      if (is_totalling && sharing.chunks == 1) continue;
      const ScanKernel<Combiner> kernel{shape,
                                        {call.data[0], shape.types.x},
                                        {call.data[1], shape.types.out},
                                        {call.data.back(), DType::kI64},
                                        static_cast<typename Combiner::State*>(states),
                                        is_totalling};
      if (sharing.way == Sharing::Way::kAlong) {
        const Along along(sharing, shape.lines.count);
        launch_blocks(ScanAlong<Combiner>{kernel, along}, along.blocks(), call.stream);
      } else {
        const Across<Combiner, 3> across(sharing, shape.lines);
        launch_items(ScanAcross<Combiner>{kernel, across}, across.items(), call.stream);
      }
    }
  });
}

}  // namespace opsel::dnn::cuda
