#include <gtest/gtest.h>

#include <cstring>
#include <utility>

#include "src/heuristic.h"
#include "test/ops/fold/running.h"

namespace opsel::test {
namespace {

using dnn::concat;
using Bytes = std::vector<std::byte>;

constexpr std::array<std::string_view, 11> kOperators = {
    "cumsum", "cumprod", "logcumsumexp", "cummax",    "cummin", "sum",
    "mean",   "prod",    "amax",         "logsumexp", "amin"};

runtime::Planned pick(runtime::Context& context, const dnn::Problem& problem, dnn::Traits traits) {
  runtime::Policy policy{OPSEL_STRATEGY_HEURISTIC};
  policy.required = traits;
  return runtime::plan_by_heuristic(context, problem.canonical(), policy);
}

// The bytes of the first output, which is dense.
Bytes invariant_result(runtime::Context& context, const dnn::Problem& problem, void* x) {
  std::vector<Bytes> outputs;
  std::vector<void*> data = {x};
  for (int i = 1; i < problem.size(); ++i) {
    data.push_back(outputs.emplace_back(problem.operands[i].layout.extent().size()).data());
  }
  run(context, problem, pick(context, problem, OPSEL_BATCH_INVARIANT), data);
  return outputs[0];
}

// A row alone is dense, whatever the layout of its batch, and has one thread where the batch has
// three.
void expect_rows_as_if_alone(const std::string& text) {
  const dnn::Problem batch = parse(text);
  const dnn::Layout& layout = batch.operands[0].layout;
  const std::int64_t size = size_of(layout.dtype);
  Bytes x(layout.extent().size());
  dnn::Random random(1);
  batch.op->fill(batch, 0, x.data(), random);

  dnn::Description single = batch;
  single.operands.resize(1);
  dnn::Dims shape = layout.shape;
  shape[0] = 1;
  single.operands[0].layout = dnn::Layout::dense(layout.dtype, shape);
  const dnn::Problem alone(std::move(single));

  for (std::size_t i = 0; i < contexts().size(); i += 3) {
    const Bytes together = invariant_result(*contexts()[i + 1], batch, x.data());
    for (const std::int64_t row : {std::int64_t{0}, layout.shape[0] - 1}) {
      Bytes line(shape.product() * size);
      for (std::int64_t k = 0; k < shape.product(); ++k) {
        std::memcpy(&line[k * size], &x[layout.offset_of(row * shape.product() + k) * size], size);
      }
      const Bytes own = invariant_result(*contexts()[i], alone, line.data());
      EXPECT_EQ(std::memcmp(own.data(), &together[row * own.size()], own.size()), 0)
          << "row " << row << " of " << text << " on " << contexts()[i]->device().key();
    }
  }
}

TEST(FoldPolicy, ARowsBitsDoNotDependOnItsBatch) {
  if (!is_on_cpu()) GTEST_SKIP();
  for (const std::string_view op : kOperators) {
    const bool is_scan = op.find("cum") != std::string_view::npos;
    for (const std::string_view type : {"f32", "bf16", "f64"}) {
      for (const std::string_view shape : {"37x45", "37x45:t", "5x1300", "19x1300:t", "2x33000"}) {
        expect_rows_as_if_alone(concat(op, " x=", type, ":", shape, " dim=1"));
      }
      if (is_scan) continue;
      // As the channels of a batch norm: alone, the two reduced dimensions merge.
      for (const std::string_view shape : {"3x20x49:s49x147x1", "3x4x9:s9x27x1"}) {
        expect_rows_as_if_alone(concat(op, " x=", type, ":", shape, " dim=1x2"));
      }
    }
  }
  expect_rows_as_if_alone("cumsum x=f32:19x1300:t dim=1 exclusive=true reverse=true");
  expect_rows_as_if_alone("logcumsumexp x=f32:19x1300:t dim=1 exclusive=true reverse=true");
  expect_rows_as_if_alone("cumsum x=bf16:19x1301:t dim=1 exclusive=true reverse=true");
  expect_rows_as_if_alone("prod x=f32:5x4500:t dim=1");
  expect_rows_as_if_alone("sum x=bf16:5x4500:t dim=1");
  expect_rows_as_if_alone("sum x=c64:19x1300:t dim=1");
  expect_rows_as_if_alone("cumprod x=c64:4x45 dim=1 exclusive=true reverse=true");
  expect_rows_as_if_alone("prod x=c128:19x1300:t dim=1");
  expect_rows_as_if_alone("prod x=c128:37x45:t dim=1");
}

TEST(FoldPolicy, ManyShortLinesAreTransposedUnlessTheBatchMustNotMatter) {
  if (!is_on_cpu()) GTEST_SKIP();
  for (const std::string_view text :
       {"cumsum x=f32:300x10 dim=1", "cumprod x=bf16:300x24 dim=1", "cummax x=f32:70x63 dim=1"}) {
    const dnn::Problem problem = parse(text);
    EXPECT_EQ(pick(*contexts()[1], problem, 0).choice.algorithm, "columns") << text;
    EXPECT_EQ(pick(*contexts()[1], problem, OPSEL_BATCH_INVARIANT).choice.algorithm, "rows")
        << text;
    check_everywhere(problem);
  }
}

TEST(FoldPolicy, EveryPolicyHasAFastAlgorithm) {
  if (!is_on_cpu()) GTEST_SKIP();
  for (const std::string_view op : kOperators) {
    for (const std::string_view x :
         {"f32:1x500000", "f16:64x50257", "bf16:8x900x64", "f32:7x900x1000", "i32:9x99:s0x-2"}) {
      for (const dnn::Traits traits : {0, +OPSEL_DETERMINISTIC, +OPSEL_BATCH_INVARIANT}) {
        const std::string text = concat(op, " x=", x, " dim=1");
        const std::string name = pick(*contexts()[1], parse(text), traits).choice.algorithm;
        EXPECT_TRUE(name == "rows" || name == "columns" || name == "blocked")
            << text << ": " << name;
      }
    }
  }
}

}  // namespace
}  // namespace opsel::test
