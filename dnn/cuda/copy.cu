#include "dnn/cuda/copy.h"
#include "dnn/cuda/elements.cuh"

namespace opsel::dnn::cuda {
namespace {

template <class V>
struct CopyRun {
  OPSEL_DEVICE void operator()(std::int64_t run) const {
    const auto [offsets, position, length] = runs.place(run);
    store_run(to, offsets[1], runs.steps[1], length,
              load_run<V>(from, offsets[0], runs.steps[0], length));
  }

  RunWalk<2> runs;
  Elements from;
  Elements to;
};

struct WriteWord {
  OPSEL_DEVICE void operator()(std::int64_t i) const { target[i] = words[i]; }

  std::uint64_t* target;
  Upload::Words words;
};

}  // namespace

Copy describe_copy(const Layout& from, const Layout& to) {
  std::array<Layout, 2> sorted;
  for (const std::int64_t index : to.memory_order()) {
    const auto dim = static_cast<int>(index);
    sorted[0].insert(sorted[0].rank(), to.shape[dim], from.strides[dim]);
    sorted[1].insert(sorted[1].rank(), to.shape[dim], to.strides[dim]);
  }
  merge_dimensions(std::array{&sorted[0], &sorted[1]}, 0, to.rank());
  return {from.dtype, to.dtype, RunWalk<2>::over(Walk<2>::over(sorted))};
}

void queue_copy(const Copy& copy, void* from, void* to, void* stream) {
  const auto through = [&]<class V>(V) {
    launch_items(CopyRun<V>{copy.runs, {from, copy.from}, {to, copy.to}}, copy.runs.count(),
                 stream);
  };
  if (is_f32_or_half(copy.to)) return through(float{});
  if (is_integer(copy.to)) return through(std::int64_t{});
  through(Complex<double>{});
}

void Upload::flush() {
  launch_items(WriteWord{target_, words_}, static_cast<std::int64_t>(count_), stream_);
  target_ += count_;
  count_ = 0;
}

}  // namespace opsel::dnn::cuda
