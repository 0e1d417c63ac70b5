#include "dnn/ops/reduce/reduce.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

namespace opsel::dnn {
namespace {

enum Attribute : std::uint8_t { kDim, kKeepDim };

bool is_reduced(const Description& problem, int dim) {
  return !problem.has(kDim) || std::ranges::count(problem.integers(kDim), dim) != 0;
}

// Ascending and counted from the start, or absent when they are all of them.
AttributeValue standard_dimensions(const Dims& given, const Layout& x) {
  Dims dims;
  for (const std::int64_t each : given) {
    const int dim = checked_dimension(each, x);
    if (std::ranges::count(dims, dim) != 0) reject("dim names dimension ", dim, " twice");
    dims.insert(static_cast<int>(std::ranges::lower_bound(dims, dim) - dims.begin()), dim);
  }
  if (dims.empty() || dims.size() >= x.rank()) return {};
  return dims;
}

class ReduceOperator final : public FoldOperator {
 public:
  ReduceOperator(std::string_view name, Fold fold, bool is_mean = false)
      : FoldOperator({name,
                      {{"x"}, {"out", Role::kOutput}},
                      {{"dim", AttributeSpec::Kind::kIntegers},
                       {"keepdim", AttributeSpec::Kind::kFlag, std::int64_t{0}}}},
                     fold, is_mean || fold == Fold::kLogSumExp) {}

  std::vector<Operand> infer(Description& inputs) const override {
    const Layout& x = inputs.layout(kFoldX);
    if (inputs.has(kDim)) inputs.attributes[kDim] = standard_dimensions(inputs.integers(kDim), x);
    Dims shape;
    for (int dim = 0; dim < x.rank(); ++dim) {
      if (!is_reduced(inputs, dim)) {
        shape.push_back(x.shape[dim]);
      } else if (x.shape[dim] == 0 && is_extremum(fold())) {
        reject(name(), " has no answer for dimension ", dim, " of operand x (", x.shape,
               "), which is empty");
      } else if (inputs.flag(kKeepDim)) {
        shape.push_back(1);
      }
    }
    return {{kFoldOut, Layout::dense(default_output_type(x.dtype), shape)}};
  }

  Description canonical(const Problem& problem) const override {
    Description simpler = problem;
    if (problem.is_empty()) return simpler;
    const Reduction reduction(problem);
    Layout& x = simpler.layout(kFoldX) = reduction.lines;
    Dims dims;
    for (int dim = 0; dim < reduction.line.rank(); ++dim) {
      dims.push_back(x.rank());
      x.insert(x.rank(), reduction.line.shape[dim], reduction.line.strides[dim]);
    }
    simpler.layout(kFoldOut) = reduction.out;
    simpler.attributes = {dims, std::int64_t{0}};
    return simpler;
  }

  std::int64_t reference_units(const Problem& problem) const override {
    return problem.layout(kFoldOut).elements();
  }

  void reference(const Problem& problem, Data data, std::int64_t unit,
                 ReferenceSink& sink) const override {
    const Reduction reduction(problem);
    const auto loop = ExactFold::make(fold(), reduction.out.dtype);
    const std::int64_t start = reduction.lines.offset_of(unit);
    const std::int64_t length = reduction.length();
    for (std::int64_t position = 0; position < length; ++position) {
      const std::int64_t offset = start + reduction.line.offset_of(position);
      loop->add(load(reduction.line.dtype, data[kFoldX], offset), position);
    }
    const std::int64_t offset = reduction.out.offset_of(unit);
    if (!reduction.is_mean) return sink.put(kFoldOut, offset, loop->result(), loop->slack());
    const auto count = static_cast<double>(length);
    const std::complex<double> mean = to_complex(loop->result()) / count;
    sink.put(kFoldOut, offset, is_complex(reduction.out.dtype) ? Scalar(mean) : mean.real(),
             loop->slack() / count);
  }

 private:
  std::int64_t length(const Problem& problem) const override { return Reduction(problem).length(); }
};

}  // namespace

const Operator& reduce_operator(Fold fold) {
  static const std::array<ReduceOperator, 5> operators = {{{"sum", Fold::kSum},
                                                           {"prod", Fold::kProduct},
                                                           {"amax", Fold::kMax},
                                                           {"amin", Fold::kMin},
                                                           {"logsumexp", Fold::kLogSumExp}}};
  return operators[static_cast<int>(fold)];
}

const Operator& mean_operator() {
  static const ReduceOperator op("mean", Fold::kSum, /*is_mean=*/true);
  return op;
}

Reduction::Reduction(const Problem& problem)
    : fold(static_cast<const FoldOperator*>(problem.op)->fold()),
      is_mean(problem.op->name() == "mean"),
      lines(problem.layout(kFoldX)),
      out(problem.layout(kFoldOut)),
      line{lines.dtype, {}, {}} {
  for (int dim = lines.rank() - 1; dim >= 0; --dim) {
    if (!is_reduced(problem, dim)) continue;
    line.insert(0, lines.shape[dim], lines.strides[dim]);
    lines.erase(dim);
    if (problem.flag(kKeepDim)) out.erase(dim);
  }
  if (line.elements() == 0) {
    // An empty x has no strides to speak of.
    line = Layout::dense(line.dtype, {0});
    lines.strides = Dims::filled(lines.rank(), 0);
  }
  sort_and_merge(std::array{&lines, &out});
  if (merge_dimensions(std::array{&line}, 0, line.rank()) == 0) line.insert(0, 1, 1);
}

}  // namespace opsel::dnn
