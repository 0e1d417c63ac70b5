// CUB, for one long line. Its scan regroups differently from run to run, so it gets only functions
// that are exact: sums of integers, and extrema. Its reduction repeats itself on one GPU.
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "dnn/cuda/elements.cuh"
#include "dnn/cuda/fold/kernels.h"

namespace opsel::dnn::cuda {
namespace {

struct Line {
  Elements elements;
  std::int64_t origin;
  std::int64_t step;
};

template <class Combiner>
struct Read {
  using result_type = typename Combiner::State;

  OPSEL_DEVICE result_type operator()(std::int64_t position) const {
    return Combiner::lift(load<typename Combiner::Value>(x.elements, x.origin + position * x.step),
                          position);
  }

  Line x;
};

template <class Combiner>
struct Write {
  OPSEL_DEVICE void operator()(std::int64_t position, typename Combiner::State state) const {
    auto value = Combiner::result(state);
    if constexpr (std::is_same_v<Combiner, Sum<double>>) value /= divisor;
    store(out.elements, out.origin + position * out.step, value);
    if constexpr (requires { state.index; }) {
      store(indices.elements, position * indices.step, state.index);
    }
  }

  Line out;
  Line indices;
  double divisor = 1;
};

template <class Combiner>
struct Combine {
  using State = typename Combiner::State;

  OPSEL_HOST_DEVICE State operator()(const State& earlier, const State& later) const {
    return Combiner::combine(earlier, later);
  }
};

template <class Combiner>
auto states_of(const Line& x) {
  return thrust::make_transform_iterator(thrust::counting_iterator<std::int64_t>(0),
                                         Read<Combiner>{x});
}

}  // namespace

void queue_cub_scan(const ScanShape& shape, Data data, void* workspace, std::size_t& bytes,
                    void* stream) {
  const auto line = [&](std::size_t role, DType dtype) {
    return Line{
        {role < data.size() ? data[role] : nullptr, dtype}, shape.origins[role], shape.steps[role]};
  };
  const auto scan = [&]<class Combiner>(Combiner) {
    const Write<Combiner> write{line(1, shape.types.out), line(2, DType::kI64)};
    check(cub::DeviceScan::InclusiveScan(
              workspace, bytes, states_of<Combiner>(line(0, shape.types.x)),
              thrust::make_tabulate_output_iterator(write), Combine<Combiner>{},
              static_cast<std::uint32_t>(shape.length), static_cast<cudaStream_t>(stream)),
          "scan");
  };
  if (shape.types.fold == Fold::kMax) return scan(IndexedExtremum<double, true>{});
  if (shape.types.fold == Fold::kMin) return scan(IndexedExtremum<double, false>{});
  scan(Sum<std::int64_t>{});
}

void queue_cub_reduction(const ReductionShape& shape, Data data, void* workspace,
                         std::size_t& bytes, void* stream) {
  const auto operand = [&](std::size_t role) { return role < data.size() ? data[role] : nullptr; };
  const auto reduce = [&]<class Combiner>(Combiner) {
    const Line x{{operand(0), shape.types.x}, 0, shape.line.strides[0][0]};
    const Write<Combiner> write{{{operand(1), shape.types.out}, 0, 0},
                                {},
                                static_cast<double>(shape.is_mean ? shape.line.count : 1)};
    check(
        cub::DeviceReduce::Reduce(workspace, bytes, states_of<Combiner>(x),
                                  thrust::make_tabulate_output_iterator(write),
                                  static_cast<std::uint32_t>(shape.line.count), Combine<Combiner>{},
                                  Combiner::identity(), static_cast<cudaStream_t>(stream)),
        "reduce");
  };
  if (shape.types.fold == Fold::kMax) return reduce(Extremum<double, true>{});
  if (shape.types.fold == Fold::kMin) return reduce(Extremum<double, false>{});
  reduce(Sum<double>{});
}

}  // namespace opsel::dnn::cuda
