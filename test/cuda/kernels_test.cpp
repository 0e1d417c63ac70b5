// What the conformance suite's small random problems and well-formed data do not reach.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "src/heuristic.h"
#include "test/conformance/generators.h"
#include "test/conformance/random_layouts.h"
#include "test/cuda/gpu_call.h"

namespace opsel::test {
namespace {

using testing::Contains;

constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();

// Calls visit(executable) for every available algorithm and configuration.
template <class Visit>
void for_each_plan(GpuCall& call, Visit visit) {
  runtime::Context& context = *contexts().front();
  const dnn::Problem canonical = call.problem().canonical();
  for (runtime::Planned& planned : runtime::plan_all(context, canonical, {})) {
    if (!planned.refusal.empty()) continue;
    SCOPED_TRACE(planned.choice.text());
    const runtime::Executable executable(context, call.problem(), canonical, std::move(planned));
    call.prepare(executable);
    visit(executable);
  }
}

// The two problems differ in their first size, so the smaller one's operands start the larger's.
TEST(Policies, ARowsBitsDoNotDependOnItsBatch) {
  runtime::Context& context = *contexts().front();
  for (const auto& [before, after] : std::vector<std::pair<const char*, const char*>>{
           {"matmul b=f16:200x40 a=f16:", "x200 out=f32"},
           {"matmul b=f32:200x40 a=f32:", "x200"},
           {"avg_pool kernel=3x3 x=f32:", "x16x9x9:nhwc"},
           {"cumsum dim=1 x=f64:", "x2100"},
           {"sum dim=1 x=f64:", "x2100"}}) {
    GpuCall batch(context, dnn::concat(before, 300, after));
    GpuCall row(context, dnn::concat(before, 1, after));
    for (int i = 0; !row.problem().is_output(i); ++i) row.replace(i, batch.arguments()[i].data);
    for (GpuCall* call : {&batch, &row}) {
      const auto executable =
          runtime::make_executable(context, call->problem(), {.required = OPSEL_BATCH_INVARIANT});
      call->prepare(executable);
      call->execute(executable, nullptr);
      call->download(nullptr);
    }
    EXPECT_TRUE(std::ranges::equal(row.output(), batch.output().first(row.output().size())))
        << before;
    EXPECT_EQ(batch.mismatch(nullptr), "") << before;
  }
}

TEST(Products, SpanSeveralTilesInEveryOrientation) {
  for (const char* a : {"", ":t"}) {
    for (const char* b : {"", ":t"}) {
      check_everywhere(parse(dnn::concat("matmul a=f16:200x136", a, " b=f16:136x136", b)));
    }
  }
  check_everywhere(parse("segment_matmul x=bf16:600x24 ptr=i64:5:v0,1,1,300,470 w=bf16:4x24x136"));
}

TEST(Products, ABatchWithTwoStridesUsesPointerTables) {
  EXPECT_THAT(check_everywhere(parse("matmul a=bf16:3x1x8x16 b=bf16:4x16x24 bias=bf16:24")),
              Contains("cublas_batched"));
}

TEST(Products, Int8RunsOnCublasLtExactly) {
  EXPECT_THAT(check_everywhere(parse("matmul a=i8:32x2048 b=i8:2048x48:t")), Contains("cublaslt"));
  EXPECT_THAT(check_everywhere(parse("matmul a=i8:32x64 b=i8:64x48:t b_scale=f32:48 out=bf16")),
              Contains("cublaslt"));
}

TEST(Products, ScaledSumsDoNotWrap) {
  expect_everywhere("matmul a=i8:1x140000 b=i8:140000x1 a_scale=f32:1x1",
                    {{"a", {-128}}, {"b", {-128}}, {"a_scale", {1}}}, {{"out", {140000. * 16384}}});
}

TEST(Products, MoreGroupsThanOneUploadHolds) {
  std::string text = "grouped_matmul";
  for (int rows = 0; rows < 40; ++rows) text += dnn::concat(" a=f16:", rows, "x8 b=f16:8x8");
  check_everywhere(parse(text));
}

TEST(Products, LooserMathIsWithinItsOwnTolerance) {
  for (const char* text : {"matmul a=f32:32x256 b=f32:256x64 math=tf32",
                           "matmul a=f16:32x256 b=f16:256x64 math=reduced",
                           "matmul a=f32:32x64 b=f32:64x64 activation=relu math=reduced",
                           "matmul a=bf16:32x64 b=bf16:64x64 bias=bf16:64 activation=gelu_tanh "
                           "math=reduced"}) {
    check_everywhere(parse(text));
  }
}

TEST(Segments, TakeOffsetsInHostMemory) {
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    dnn::Random random(seed);
    const char* op = seed % 2 == 0 ? "segment_matmul" : "segment_matmul_weight_grad";
    check_everywhere(with_random_layouts(parse(generator_for(op)(op, random)), random, false),
                     {.on_host = "ptr"});
  }
  const dnn::Problem many = parse("segment_matmul x=f32:900x4 ptr=i32:601 w=f32:600x4x4");
  EXPECT_THAT(check_everywhere(many, {.on_host = "ptr"}), Contains("cublas_grouped"));
}

TEST(Segments, RefuseBadOffsetsInHostMemory) {
  GpuCall call(*contexts().front(), "segment_matmul x=f32:9x4 ptr=i64:3 w=f32:2x4x4");
  const std::vector<std::int64_t> offsets = {0, 7, 5};
  call.replace(1, offsets.data());
  for_each_plan(call, [&](const runtime::Executable& executable) {
    EXPECT_THAT([&] { call.execute(executable, nullptr); },
                testing::ThrowsMessage<dnn::Error>(testing::HasSubstr("falls from 7 to 5")));
  });
}

// Each operand fills whole pages, so the emulator faults on a stray access at either end. On a GPU,
// compute-sanitizer reports one.
TEST(Segments, StayInBoundsWithBadOffsetsOnTheDevice) {
  const std::vector<std::vector<std::int64_t>> bad = {{5, 3, 200, 100, 0},
                                                      {-9, -kLargest, 64, 257, kLargest},
                                                      {kLargest, kLargest, kLargest, 0, 0},
                                                      {256, 0, 256, 0, 256}};
  for (const char* text : {"segment_matmul x=f16:256x16 ptr=i64:5 w=f16:4x16x512 bias=f16:4x512",
                           "segment_matmul_weight_grad x=f16:256x16 ptr=i64:5 grad=f16:256x32"}) {
    GpuCall call(*contexts().front(), text);
    for_each_plan(call, [&](const runtime::Executable& executable) {
      for (const std::vector<std::int64_t>& offsets : bad) {
        call.set(1, offsets);
        if ((executable.planned().traits & OPSEL_CAPTURE_SAFE) == 0) {
          EXPECT_THROW(call.execute(executable, nullptr), dnn::Error);
          continue;
        }
        call.execute(executable, nullptr);
        ASSERT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
      }
    });
  }
}

TEST(Pooling, PlanesLargerThanSharedMemoryGoInBands) {
  for (const char* text :
       {"max_pool x=f16:1x2x131x77 kernel=3x3 stride=2 padding=1 indices=true",
        "avg_pool x=f32:2x1x120x90 kernel=4x3 dilation=2 stride=3 ceil_mode=true"}) {
    EXPECT_THAT(check_everywhere(parse(text)), Contains("staged"));
  }
}

TEST(Pooling, BackwardIgnoresIndicesOutsideThePlane) {
  GpuCall call(*contexts().front(), "max_pool_backward grad=f32:1x1x4 indices=i64:1x1x4 size=1024");
  for_each_plan(call, [&](const runtime::Executable& executable) {
    call.set(1, {-1, 1024, kLargest, 3});
    call.execute(executable, nullptr);
    ASSERT_EQ(cudaStreamSynchronize(nullptr), cudaSuccess);
    // The same result as if those three had no gradient.
    call.set(0, {0, 0, 0});
    call.set(1, {0, 0, 0});
    EXPECT_EQ(call.mismatch(nullptr), "");
  });
}

TEST(Pooling, BackwardRepeatsItsBitsWhenEveryIndexIsTheSame) {
  std::vector<double> seen;
  Scenario scenario;
  scenario.prepare = [](const dnn::Problem& problem, dnn::Data data) {
    dnn::Random random(1);
    dnn::fill_uniform(problem.operands[1].layout, data[1], 7, 7, random);
    for (int i = 0; i < 3000; ++i) static_cast<double*>(data[0])[i] *= std::exp(random.real(0, 20));
  };
  scenario.inspect = [&](const dnn::Problem& /*problem*/, dnn::Data data) {
    seen.push_back(static_cast<double*>(data[2])[7]);
    return "";
  };
  for (int run = 0; run < 8; ++run) {
    check_everywhere(parse("max_pool_backward grad=f64:1x1x3000 indices=i64:1x1x3000 size=9"),
                     scenario);
  }
  EXPECT_THAT(seen, testing::Each(seen.at(0)));
}

// More chunks than a block has threads, on a large GPU.
TEST(Scans, ALongSumNeverFallsAndIsFlatOverZeros) {
  for (const char* text :
       {"cumsum x=f32:600000 dim=0 out=f64", "cumsum x=f64:5000x3:t dim=0 out=f64:5000x3:t"}) {
    Scenario scenario;
    scenario.prepare = [](const dnn::Problem& problem, dnn::Data data) {
      const dnn::Layout& x = problem.operands[0].layout;
      dnn::Random random(1);
      for (std::int64_t i = 0; i < x.elements(); ++i) {
        dnn::store(x.dtype, data[0], i, random.one_in(2) ? 0 : std::exp(random.real(-30, 0)));
      }
    };
    scenario.inspect = [](const dnn::Problem& problem, dnn::Data data) -> std::string {
      const dnn::Layout& x = problem.operands[0].layout;
      const auto* sums = static_cast<const double*>(data[1]);
      for (std::int64_t i = 1; i < x.shape[0]; ++i) {
        const bool is_zero = dnn::load_real(x.dtype, data[0], i) == 0;
        if (is_zero ? sums[i] != sums[i - 1] : sums[i] < sums[i - 1]) return dnn::concat("at ", i);
      }
      return "";
    };
    EXPECT_THAT(check_everywhere(parse(text), scenario), Contains("split"));
  }
}

TEST(Folds, TakeLongLinesOfEveryType) {
  using Name = std::string_view;
  std::set<std::string> ran;
  for (int seed = 0; seed < 330 && !HasFailure(); ++seed) {
    dnn::Random random(seed);
    const Name op = random.pick<Name>({"cumsum", "cumprod", "logcumsumexp", "cummax", "cummin",
                                       "sum", "mean", "prod", "logsumexp", "amax", "amin"});
    const bool is_extremum = op.ends_with("max") || op.ends_with("min");
    const Name x =
        random.pick<Name>({"f32", "bf16", "f16", "f64", "i32", is_extremum ? "u8" : "c64"});
    std::string text = dnn::concat(op, " x=", x, ":", random.pick({1, 1, 2, 9}), "x",
                                   8 * random.between(250, 900) + random.pick({0, 3}), " dim=1");
    for (const Name flag : {" exclusive=true", " reverse=true"}) {
      if (op.find("cum") != Name::npos && !is_extremum && random.one_in(3)) text += flag;
    }
    Scenario scenario{.seed = random.bits(), .in_place = random.one_in(4)};
    scenario.prepare = [&](const dnn::Problem& problem, dnn::Data data) {
      if (random.one_in(4)) sprinkle_special_values(problem, data, random);
    };
    ran.merge(
        check_everywhere(with_random_layouts(parse(text), random, scenario.in_place), scenario));
  }
  EXPECT_THAT(ran, testing::IsSupersetOf({"along", "split", "across", "cub"}));
}

TEST(Folds, LeaveTheRangeOfF64ExactlyWhereTheLoopDoes) {
  struct Case {
    const char* reduction;
    double filler;
    std::vector<double> values;
  };
  for (const auto& [reduction, filler, values] : std::vector<Case>{
           {"prod", 1, {0, 1e300, 1e300, 1e300}},
           {"prod", 1, {1e-300, 1e300, 1e300, 1e-300}},
           {"prod", 1, {1e300, -1e300, 1e-300, 1e-300}},
           {"prod", 1, {1e-300, 1e-300, 1e300, 1e300, 1e300, 1e300}},
           {"prod", 1, {1e300, 1e300, 0, 2}},
           {"prod", 1, {1e-300, 1e-300, INFINITY}},
           {"sum", 0, {-1e308, 1e308, 1e308}},
           {"sum", 0, {1e308, 1e308, -1e308, -1e308}},
           {"sum", 0, {-INFINITY, 1e308, 1e308}},
       }) {
    // Within a run, between threads, between groups of them and between chunks.
    for (const std::size_t gap : {1, 5, 100, 700}) {
      std::vector<double> x(4300, filler);
      for (std::size_t i = 0; i < values.size(); ++i) x[7 + i * gap] = values[i];
      expect_everywhere(dnn::concat(reduction, " x=f64:2x4300 dim=1"), {{"x", x}}, {});
      expect_everywhere(dnn::concat("cum", reduction, " x=f64:2x4300 dim=1"), {{"x", x}}, {});
    }
  }
}

}  // namespace
}  // namespace opsel::test
