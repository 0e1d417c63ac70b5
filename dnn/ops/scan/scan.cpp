#include "dnn/ops/scan/scan.h"

#include <string_view>
#include <vector>

namespace opsel::dnn {
namespace {

enum Attribute : std::uint8_t { kDim, kExclusive, kReverse };

Operator::Schema scan_schema(std::string_view name, Fold fold) {
  using enum AttributeSpec::Kind;
  Operator::Schema schema{
      name, {{"x", Role::kInPlace}, {"out", Role::kOutput}}, {{"dim", kInteger}}};
  if (is_extremum(fold)) {
    schema.roles.push_back({"indices", Role::kOutput});
  } else {
    schema.attributes.push_back({"exclusive", kFlag, std::int64_t{0}});
    schema.attributes.push_back({"reverse", kFlag, std::int64_t{0}});
  }
  return schema;
}

class ScanOperator final : public FoldOperator {
 public:
  ScanOperator(std::string_view name, Fold fold)
      : FoldOperator(scan_schema(name, fold), fold, fold == Fold::kLogSumExp) {}

  std::vector<Operand> infer(Description& inputs) const override {
    const Layout& x = inputs.layout(kFoldX);
    if (!inputs.has(kDim)) reject(name(), " needs attribute dim, the dimension to scan along");
    inputs.attributes[kDim] = std::int64_t{checked_dimension(inputs.integer(kDim), x)};
    std::vector<Operand> outputs = {
        {kFoldOut, Layout::dense(default_output_type(x.dtype), x.shape)}};
    if (is_extremum(fold())) outputs.push_back({kFoldIndices, Layout::dense(DType::kI64, x.shape)});
    return outputs;
  }

  Description canonical(const Problem& problem) const override {
    Description simpler = problem;
    if (problem.is_empty()) return simpler;
    const Scan scan(problem);
    const int axis = scan.lines[kFoldX].rank();
    for (Operand& operand : simpler.operands) {
      operand.layout = scan.lines[operand.role];
      operand.layout.insert(axis, scan.length, scan.steps[operand.role]);
    }
    simpler.attributes[kDim] = std::int64_t{axis};
    return simpler;
  }

  std::int64_t reference_units(const Problem& problem) const override {
    return Scan(problem).count();
  }

  void reference(const Problem& problem, Data data, std::int64_t unit,
                 ReferenceSink& sink) const override {
    const Scan scan(problem);
    const auto loop = ExactFold::make(fold(), scan.dtype(kFoldOut));
    std::array<std::int64_t, 3> starts{};
    for (int role = 0; role < problem.size(); ++role) {
      starts[role] = scan.lines[role].offset_of(unit);
    }
    for (std::int64_t done = 0; done < scan.length; ++done) {
      const std::int64_t position = scan.reverse ? scan.length - 1 - done : done;
      const auto offset = [&](FoldRole role) { return starts[role] + position * scan.steps[role]; };
      const Scalar x = load(scan.dtype(kFoldX), data[kFoldX], offset(kFoldX));
      if (!scan.exclusive) loop->add(x, position);
      sink.put(kFoldOut, offset(kFoldOut), loop->result(), loop->slack());
      if (is_extremum(fold())) sink.put(kFoldIndices, offset(kFoldIndices), loop->index(), 0);
      if (scan.exclusive) loop->add(x, position);
    }
  }

 private:
  std::int64_t length(const Problem& problem) const override { return Scan(problem).length; }
};

}  // namespace

const Operator& scan_operator(Fold fold) {
  static const std::array<ScanOperator, 5> operators = {{{"cumsum", Fold::kSum},
                                                         {"cumprod", Fold::kProduct},
                                                         {"cummax", Fold::kMax},
                                                         {"cummin", Fold::kMin},
                                                         {"logcumsumexp", Fold::kLogSumExp}}};
  return operators[static_cast<int>(fold)];
}

Scan::Scan(const Problem& problem) : fold(static_cast<const FoldOperator*>(problem.op)->fold()) {
  if (!is_extremum(fold)) {
    exclusive = problem.flag(kExclusive);
    reverse = problem.flag(kReverse);
  }
  const auto axis = static_cast<int>(problem.integer(kDim));
  const Dims& shape = problem.layout(kFoldX).shape;
  lines[kFoldIndices] = {DType::kI64, shape, Dims::filled(shape.size(), 0)};
  for (const Operand& operand : problem.operands) lines[operand.role] = operand.layout;
  for (int role = 0; role < 3; ++role) {
    Layout& layout = lines[role];
    if (layout.rank() == 0) layout.insert(0, 1, role < problem.size() ? 1 : 0);
    length = layout.shape[axis];
    steps[role] = layout.strides[axis];
    layout.erase(axis);
  }
  sort_and_merge(std::array{&lines[kFoldOut], &lines[kFoldX], &lines[kFoldIndices]});
}

}  // namespace opsel::dnn
