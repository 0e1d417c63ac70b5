#include "dnn/ops/pooling/pooling.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>
#include <vector>

#include "dnn/core/device.h"
#include "dnn/core/walk.h"
#include "dnn/ops/pooling/axes.h"
#include "dnn/ops/pooling/reference.h"

namespace opsel::dnn {
namespace {

using Kind = AttributeSpec::Kind;

// What tells the pooling operators apart.
struct Form {
  enum Flag : std::uint8_t { kMax = 1, kSliding = 2, kBackward = 4 };

  unsigned flags;

  bool is(Flag flag) const { return (flags & flag) != 0; }
  bool has_size() const { return is(kBackward) || !is(kSliding); }
  // A sliding window's attributes come first. Next is `size`, and last is `indices`.
  int size_attribute() const;
};

enum Attribute : std::uint8_t { kKernel, kStride, kPadding, kDilation, kCeilMode, kCountsPadding };

int Form::size_attribute() const { return is(kSliding) ? kCountsPadding + 1 : 0; }

Operator::Schema schema_of(std::string_view name, Form form) {
  Operator::Schema schema{name, {{form.is(Form::kBackward) ? "grad" : "x"}}};
  auto& [unused, roles, attributes] = schema;
  if (form.is(Form::kSliding)) {
    attributes = {{"kernel", Kind::kIntegers},
                  {"stride", Kind::kIntegers},
                  {"padding", Kind::kIntegers, Dims{0}},
                  {"dilation", Kind::kIntegers, Dims{1}},
                  {"ceil_mode", Kind::kFlag, std::int64_t{0}}};
    if (!form.is(Form::kMax))
      attributes.push_back({"count_include_pad", Kind::kFlag, std::int64_t{1}});
  }
  if (form.has_size()) attributes.push_back({"size", Kind::kIntegers});
  if (form.is(Form::kMax) && form.is(Form::kBackward)) roles.push_back({"indices"});
  roles.push_back({"out", Role::kOutput});
  if (form.is(Form::kMax) && !form.is(Form::kBackward)) {
    roles.push_back({"indices", Role::kOutput | Role::kOptional});
    attributes.push_back({"indices", Kind::kFlag, std::int64_t{0}});
  }
  return schema;
}

Dims spatial(const Layout& layout) { return layout.shape.slice(2, layout.rank()); }

bool has_channels_last(const Layout& layout) {
  const std::int64_t between_channels = std::abs(layout.strides[1]);
  if (layout.shape[1] == 1 || between_channels == 0) return false;
  for (int dim = 2; dim < layout.rank(); ++dim) {
    const std::int64_t stride = std::abs(layout.strides[dim]);
    if (layout.shape[dim] > 1 && stride != 0 && stride < between_channels) return false;
  }
  return spatial(layout).product() > 1;
}

Dims shortened(const Dims& values) {
  return values == Dims::filled(values.size(), values[0]) ? Dims{values[0]} : values;
}

// Equal windows get equal text, and so one cache record.
void standardise(Description& problem, const Window& window, int rank) {
  const Dims kernel = collect(window, rank, &Axis::kernel);
  const Dims stride = collect(window, rank, &Axis::stride);
  Dims padding = collect(window, rank, &Axis::pad_begin);
  if (const Dims ends = collect(window, rank, &Axis::pad_end); ends != padding) {
    for (const std::int64_t end : ends) padding.push_back(end);
  }
  problem.attributes[kKernel] = kernel;
  problem.attributes[kStride] = stride == kernel ? AttributeValue() : shortened(stride);
  problem.attributes[kPadding] = shortened(padding);
  problem.attributes[kDilation] = shortened(collect(window, rank, &Axis::dilation));
}

Pooling::Tensor tensor_of(const Problem& problem, int operand) {
  const Layout& layout = problem.operands[operand].layout;
  const auto from_end = [&](int dim) { return layout.rank() + dim < 2 ? 0 : layout.strides[dim]; };
  return {{layout.strides[0], layout.strides[1], from_end(-3), from_end(-2), from_end(-1)},
          operand};
}

class PoolingOperator : public Operator {
 public:
  PoolingOperator(std::string_view name, unsigned flags)
      : Operator(schema_of(name, {flags})), form_{flags} {}

  Form form() const { return form_; }

  Window window_of(const Description& problem) const {
    const Dims given = spatial(problem.operands[0].layout);
    const bool is_backward = form_.is(Form::kBackward);
    const Dims size = form_.has_size() ? per_dimension(required(problem, form_.size_attribute()),
                                                       given.size(), "size", is_backward ? 1 : 0)
                                       : Dims();
    const Dims& input = is_backward ? size : given;
    // Refuses a size that is too large, before any arithmetic on it.
    if (form_.has_size()) Layout::dense(DType::kU8, size);
    if (!form_.is(Form::kSliding)) return adaptive_window(input, is_backward ? given : size);
    const Dims& kernel = required(problem, kKernel);
    return sliding_window(
        input, {kernel, problem.has(kStride) ? problem.integers(kStride) : kernel,
                problem.integers(kPadding), problem.integers(kDilation), problem.flag(kCeilMode),
                !form_.is(Form::kMax) && problem.flag(kCountsPadding)});
  }

  std::vector<Operand> infer(Description& inputs) const override {
    check_source(inputs);
    const Layout& source = inputs.operands[0].layout;
    const int rank = source.rank() - 2;
    const Window window = window_of(inputs);
    const bool is_backward = form_.is(Form::kBackward);
    const Dims size = collect(window, rank, is_backward ? &Axis::input : &Axis::output);
    if (const Dims pooled = collect(window, rank, &Axis::output);
        is_backward && pooled != spatial(source)) {
      reject("size ", size, " pools to ", pooled, ", but operand grad has ", spatial(source));
    }
    if (form_.is(Form::kSliding)) standardise(inputs, window, rank);
    if (form_.has_size()) inputs.attributes[form_.size_attribute()] = size;

    Dims shape = source.shape.slice(0, 2);
    for (const std::int64_t side : size) shape.push_back(side);
    const auto in_format = has_channels_last(source) ? Layout::channels_last : Layout::dense;
    std::vector<Operand> outputs = {{inputs.size(), in_format(source.dtype, shape)}};
    if (form_.is(Form::kMax) && !is_backward && inputs.flag(std::ssize(attributes()) - 1)) {
      outputs.push_back({inputs.size() + 1, in_format(DType::kI64, shape)});
    }
    return outputs;
  }

  double operations(const Problem& problem) const override {
    const Pooling pooling(problem);
    auto count = static_cast<double>(pooling.planes());
    for (const Axis& axis : {pooling.window.depth, pooling.window.height, pooling.window.width}) {
      count *=
          static_cast<double>(axis.output) * static_cast<double>(std::min(axis.kernel, axis.input));
    }
    return count;
  }

  // Kernels want neighbours across the channels of all operands, or else along their rows.
  bool is_awkward(const Problem& problem, int operand) const override {
    const auto has_neighbouring_channels = [](const Operand& each) {
      return each.layout.strides[1] == 1;
    };
    return problem.operands[operand].layout.strides[-1] != 1 &&
           !std::ranges::all_of(problem.operands, has_neighbouring_channels);
  }

  std::int64_t reference_units(const Problem& problem) const override {
    return pooling_reference_units(Pooling(problem));
  }

  void reference(const Problem& problem, Data data, std::int64_t unit,
                 ReferenceSink& sink) const override {
    pooling_reference(Pooling(problem), data, unit, sink);
  }

 private:
  const Dims& required(const Description& problem, int attribute) const {
    if (!problem.has(attribute)) reject(name(), " needs attribute ", attributes()[attribute].name);
    return problem.integers(attribute);
  }

  void check_source(const Description& inputs) const {
    const Layout& source = inputs.operands[0].layout;
    const std::string_view role = roles()[0].name;
    if (source.rank() < 3 || source.rank() > 5) {
      reject("operand ", role, " (", source.shape,
             ") needs a batch, channels and 1 to 3 spatial dimensions");
    }
    if (spatial(source).product() == 0) {
      reject("operand ", role, " (", source.shape, ") has an empty spatial dimension");
    }
    const bool is_real = !is_complex(source.dtype) && source.dtype != DType::kBool;
    if (form_.is(Form::kBackward) ? !is_float(source.dtype) : !is_real) {
      reject("operand ", role, " cannot be ", source.dtype, ": ", name(), " takes floating",
             form_.is(Form::kBackward) ? "" : " and integer", " types");
    }
  }

  Form form_;
};

// At the speed of memory: there is no branch, and compilers vectorise a loop of a fixed length.
bool are_all_below(const std::int64_t* indices, std::int64_t count, std::uint64_t limit) {
  constexpr int kRun = 8;
  // Either an index or its distance from the last is negative if it is out of range.
  const auto sign_of = [limit](std::uint64_t index) { return index | (limit - 1 - index); };
  std::array<std::uint64_t, kRun> signs{};
  for (; count >= kRun; count -= kRun, indices += kRun) {
    __builtin_prefetch(indices + 32 * kRun);
#pragma GCC unroll 4
    for (int i = 0; i < kRun; ++i) signs[i] |= sign_of(indices[i]);
  }
  for (int i = 0; i < count; ++i) signs[0] |= sign_of(indices[i]);
  return std::ranges::all_of(signs, [](std::uint64_t bits) { return bits >> 63 == 0; });
}

class MaxPoolBackward final : public PoolingOperator {
 public:
  MaxPoolBackward() : PoolingOperator("max_pool_backward", Form::kMax | Form::kBackward) {}

  std::vector<Operand> infer(Description& inputs) const override {
    const Layout& indices = inputs.layout(kIndices);
    if (indices.dtype != DType::kI64) reject("operand indices must be i64, not ", indices.dtype);
    if (const Dims& shape = inputs.operands[0].layout.shape; indices.shape != shape) {
      reject("operand indices must have the shape of grad, ", shape, ", not ", indices.shape);
    }
    return PoolingOperator::infer(inputs);
  }

  void check_data(const Problem& problem, Data data, const Machine& machine,
                  Executor& executor) const override {
    const Layout& layout = problem.layout(kIndices);
    const auto* indices = static_cast<const std::int64_t*>(data[kIndices]);
    const auto limit = static_cast<std::uint64_t>(problem.integers(0).product());
    if (layout.has_strides_of(
            Layout::dense_in_order(layout.dtype, layout.shape, layout.memory_order()))) {
      constexpr double kIndicesPerNanosecond = 8;
      const int threads =
          machine.threads_for(static_cast<double>(layout.elements()) / kIndicesPerNanosecond);
      std::atomic<bool> are_valid = true;
      parallel_ranges(executor, threads, layout.elements(),
                      [&](std::int64_t begin, std::int64_t end, int /*lane*/) {
                        if (!are_all_below(indices + begin, end - begin, limit)) are_valid = false;
                      });
      if (are_valid) return;
    }
    for_each_offset(layout, [indices, limit](std::int64_t offset) {
      if (static_cast<std::uint64_t>(indices[offset]) < limit) return;
      reject("operand indices holds ", indices[offset], ", outside a plane of ", limit,
             " elements");
    });
  }

  // Each index points near its own place, as a forward pass's do, so that timings are typical.
  void fill(const Problem& problem, int operand, void* data, Random& random) const override {
    if (operand != kIndices) return Operator::fill(problem, operand, data, random);
    const Window window = window_of(problem);
    const auto near = [&](const Axis& axis, std::int64_t at) {
      // Sizes like these come of a whole stride, and of windows that overlap if they leave a rest.
      const std::int64_t stride = axis.input / axis.output;
      if (const std::int64_t rest = axis.input % axis.output; stride > 0 && rest <= stride) {
        return at % axis.output * stride + random.between(0, rest == 0 ? stride - 1 : stride);
      }
      const Taps taps = axis.taps(at % axis.output);
      return random.between(taps.first, taps.first + taps.count - 1);
    };
    const Layout& layout = problem.layout(kIndices);
    for (std::int64_t i = 0; i < layout.elements(); ++i) {
      const std::int64_t row = i / window.width.output;
      const std::int64_t z = near(window.depth, row / window.height.output);
      const std::int64_t y = near(window.height, row);
      static_cast<std::int64_t*>(data)[layout.offset_of(i)] =
          window.index_of(z, y, near(window.width, i));
    }
  }

 private:
  static constexpr int kIndices = 1;
};

}  // namespace

Pooling::Pooling(const Problem& problem) {
  const auto& op = static_cast<const PoolingOperator&>(*problem.op);
  const Layout& source = problem.operands[0].layout;
  is_max = op.form().is(Form::kMax);
  is_backward = op.form().is(Form::kBackward);
  dtype = source.dtype;
  batch = source.shape[0];
  channels = source.shape[1];
  window = op.window_of(problem);
  image = tensor_of(problem, is_backward ? problem.size() - 1 : 0);
  pooled = tensor_of(problem, is_backward ? 0 : 1);
  if (problem.size() == 3) indices = tensor_of(problem, is_backward ? 1 : 2);
}

const Operator& max_pool_operator() {
  static const PoolingOperator op("max_pool", Form::kMax | Form::kSliding);
  return op;
}

const Operator& avg_pool_operator() {
  static const PoolingOperator op("avg_pool", Form::kSliding);
  return op;
}

const Operator& adaptive_max_pool_operator() {
  static const PoolingOperator op("adaptive_max_pool", Form::kMax);
  return op;
}

const Operator& adaptive_avg_pool_operator() {
  static const PoolingOperator op("adaptive_avg_pool", 0);
  return op;
}

const Operator& max_pool_backward_operator() {
  static const MaxPoolBackward op;
  return op;
}

const Operator& avg_pool_backward_operator() {
  static const PoolingOperator op("avg_pool_backward", Form::kSliding | Form::kBackward);
  return op;
}

const Operator& adaptive_avg_pool_backward_operator() {
  static const PoolingOperator op("adaptive_avg_pool_backward", Form::kBackward);
  return op;
}

}  // namespace opsel::dnn
